/* The header's promises, as a C program meets them. Takes the name of one. */
#include <assert.h>
#include <open_apple_models.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 8
#define EACH 200
#define PING "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}"
#define SLOW_SESSION                                                                               \
    "{\"method\":\"session/create\",\"params\":{\"model\":{\"type\":\"scripted\","                 \
    "\"fallback\":{\"text\":\"Late\",\"delayMs\":600000}}}}"
#define RESPOND "{\"method\":\"session/respond\",\"params\":{\"session\":\"s1\",\"prompt\":\"Hi\"}}"

static oam_bridge *bridge;
static atomic_int inside, count, parse_errors, delay_us, destroys;

static void on_message(const char *line, void *user_data) {
    assert(user_data == &count && !strchr(line, '\n') && inside++ == 0);
    parse_errors += strstr(line, "-32700") != NULL;
    usleep(delay_us);
    if (destroys) oam_bridge_destroy(bridge);
    inside--;
    count++;
}

static void expect(const char *request, int timeout_ms, const char *part) {
    char *response = oam_call_blocking(bridge, request, timeout_ms);
    if (!strstr(response, part)) fprintf(stderr, "%s lacks %s\n", response, part);
    assert(strstr(response, part));
    oam_string_free(response);
}

static void *ask_many(void *number) {
    char request[64], id[32];
    for (int n = 0; n < EACH; n++) {
        snprintf(id, sizeof id, "\"id\":\"%d-%d\"", *(int *)number, n);
        snprintf(request, sizeof request, "{%s,\"method\":\"ping\"}", id);
        expect(request, 0, id);
        assert(oam_bridge_send(bridge, PING) == OAM_OK);
    }
    return NULL;
}

static void *ask_slowly(void *unused) {
    expect(RESPOND, 0, "-32009");
    return unused;
}

static void await_busy(void) {
    for (int is_busy = 0; !is_busy;) {
        char *list = oam_call_blocking(bridge, "{\"method\":\"session/list\"}", 0);
        is_busy = strstr(list, "\"busy\":true") != NULL;
        oam_string_free(list);
    }
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    int numbers[THREADS];
    assert(argc == 2 && (bridge = oam_bridge_create(on_message, &count)));
    expect(SLOW_SESSION, 0, "\"s1\"");
    if (!strcmp(argv[1], "arguments")) {
        assert(!oam_bridge_create(NULL, NULL) && !oam_call_blocking(bridge, NULL, 0));
        assert(oam_bridge_send(NULL, PING) == OAM_ERROR_INVALID_ARGUMENT);
        assert(oam_bridge_send(bridge, "\xc3\x28") == OAM_ERROR_INVALID_UTF8);
        assert(oam_bridge_send(bridge, "{") == OAM_OK);
        expect("{\n\"method\": \"initialize\"\n}", 0, oam_version());
        expect("", 0, "-32700");
        assert(parse_errors == 1);
        oam_bridge_destroy(NULL);
        oam_string_free(NULL);
    } else if (!strcmp(argv[1], "timeout")) {
        expect(RESPOND, 30, "-32024");
        expect("{\"method\":\"session/list\"}", 0, "\"busy\":false");
    } else if (!strcmp(argv[1], "threads")) {
        for (int n = 0; n < THREADS; n++) {
            numbers[n] = n;
            pthread_create(&threads[n], NULL, ask_many, &numbers[n]);
        }
        for (int n = 0; n < THREADS; n++) pthread_join(threads[n], NULL);
        expect(PING, 0, "result");
        assert(count == THREADS * EACH);
    } else if (!strcmp(argv[1], "shutdown")) {
        pthread_create(&threads[0], NULL, ask_slowly, NULL);
        await_busy();
        oam_bridge_send(bridge, "{\"jsonrpc\":\"2.0\",\"method\":\"shutdown\"}");
        pthread_join(threads[0], NULL);
        expect(PING, 0, "-32023");
    } else if (!strcmp(argv[1], "destroy-while-busy")) {
        delay_us = 100000;
        oam_bridge_send(bridge, "{\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"session/respond\","
                                "\"params\":{\"session\":\"s1\",\"prompt\":\"Hi\"}}");
        for (int n = 0; n < EACH; n++) oam_bridge_send(bridge, PING);
        while (!inside) usleep(100);
    } else {
        assert(!strcmp(argv[1], "destroy-in-callback"));
        destroys = 1;
        oam_bridge_send(bridge, PING);
        while (!count) usleep(100);
    }
    if (!destroys) oam_bridge_destroy(bridge);
    int last = count;
    assert(!inside);
    usleep(200000);
    assert(count == last && waitpid(-1, NULL, WNOHANG) <= 0);
    return 0;
}
