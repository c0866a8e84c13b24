/* Carries bytes between the caller and a child process, which is the bridge: see
 * bridge/embedded.py for the framing. The build defines OAM_PYTHON and OAM_VERSION. */
#define _GNU_SOURCE
#include "open_apple_models.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

static const char GONE[] =
    "{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32603,"
    "\"message\":\"the bridge's process has ended\",\"data\":{\"code\":\"internal_error\"}}}";

typedef struct frame {
    struct frame *next;
    size_t size;
    char bytes[];
} frame;

typedef struct waiter {
    struct waiter *next;
    unsigned long ticket;
    char *response;
} waiter;

struct oam_bridge {
    oam_message_callback callback;
    void *user_data;
    pid_t child;
    int socket;
    FILE *input;
    pthread_t reader, writer;
    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t changed;
    frame *first, **last;
    waiter *waiters;
    unsigned long tickets;
    bool is_closing, is_gone, frees_itself;
};

static bool is_utf8(const unsigned char *text) {
    while (*text) {
        unsigned lead = *text++, more = lead < 0x80 ? 0 : lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
        unsigned point = more ? lead & (0x3F >> more) : lead;
        if (more && (lead < 0xC2 || lead > 0xF4)) return false;
        for (unsigned n = 0; n < more; n++, text++) {
            if ((*text & 0xC0) != 0x80) return false;
            point = point << 6 | (*text & 0x3F);
        }
        if ((more == 2 && point < 0x800) || (more == 3 && point < 0x10000)) return false;
        if (point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF)) return false;
    }
    return true;
}

/* With the lock held. */
static void enqueue(oam_bridge *bridge, unsigned long ticket, int timeout_ms, const char *line) {
    if (bridge->is_gone) return;
    size_t length = strlen(line);
    frame *item = malloc(sizeof *item + length + 64);
    if (!item) abort();
    size_t head = (size_t)snprintf(item->bytes, 64, "%lu %d %zu\n", ticket, timeout_ms, length);
    memcpy(item->bytes + head, line, length);
    item->size = head + length;
    item->next = NULL;
    *bridge->last = item;
    bridge->last = &item->next;
    pthread_cond_broadcast(&bridge->changed);
}

static void *write_frames(void *argument) {
    oam_bridge *bridge = argument;
    pthread_mutex_lock(&bridge->lock);
    while (bridge->first || !bridge->is_closing) {
        frame *item = bridge->first;
        if (!item) {
            pthread_cond_wait(&bridge->changed, &bridge->lock);
            continue;
        }
        if (!(bridge->first = item->next)) bridge->last = &bridge->first;
        pthread_mutex_unlock(&bridge->lock);
        for (size_t sent = 0; sent < item->size;) {
            ssize_t count = send(bridge->socket, item->bytes + sent, item->size - sent, MSG_NOSIGNAL);
            if (count < 0 && errno != EINTR) break;
            if (count > 0) sent += (size_t)count;
        }
        free(item);
        pthread_mutex_lock(&bridge->lock);
    }
    pthread_mutex_unlock(&bridge->lock);
    return NULL;
}

static void free_bridge(oam_bridge *bridge) {
    pthread_join(bridge->writer, NULL);
    while (waitpid(bridge->child, NULL, 0) < 0 && errno == EINTR) {}
    fclose(bridge->input);
    pthread_cond_destroy(&bridge->changed);
    pthread_mutex_destroy(&bridge->lock);
    free(bridge);
}

static void deliver(oam_bridge *bridge, unsigned long ticket, const char *message) {
    pthread_mutex_lock(&bridge->lock);
    bool is_wanted = !ticket && !bridge->is_closing;
    for (waiter *waiting = bridge->waiters; ticket && waiting; waiting = waiting->next) {
        if (waiting->ticket == ticket) waiting->response = strdup(message);
    }
    if (ticket) pthread_cond_broadcast(&bridge->changed);
    pthread_mutex_unlock(&bridge->lock);
    if (is_wanted) bridge->callback(message, bridge->user_data);
}

static void *read_lines(void *argument) {
    oam_bridge *bridge = argument;
    char *line = NULL, *message;
    size_t room = 0;
    ssize_t length;
    while ((length = getline(&line, &room, bridge->input)) > 0 && line[length - 1] == '\n') {
        line[length - 1] = '\0';
        unsigned long ticket = strtoul(line, &message, 10);
        deliver(bridge, ticket, message + (*message == ' '));
    }
    free(line);
    pthread_mutex_lock(&bridge->lock);
    bridge->is_gone = true;
    pthread_cond_broadcast(&bridge->changed);
    pthread_mutex_unlock(&bridge->lock);
    deliver(bridge, 0, GONE);
    if (bridge->frees_itself) free_bridge(bridge);
    return NULL;
}

static bool start_child(oam_bridge *bridge) {
    int ends[2];
#ifdef SOCK_CLOEXEC
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return false;
#else
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return false;
    for (int n = 0; n < 2; n++) fcntl(ends[n], F_SETFD, FD_CLOEXEC);
#endif
    char *python = getenv("OAM_PYTHON");
    /* -P keeps the game's own folder off the import path. */
    char *arguments[] = {python && *python ? python : OAM_PYTHON, "-P", "-m", "oam.bridge.embedded", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], 1);
    int failure = posix_spawnp(&bridge->child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure) {
        fprintf(stderr, "oam: %s cannot be started: %s\n", arguments[0], strerror(failure));
        close(ends[0]);
        return false;
    }
    if (!(bridge->input = fdopen(bridge->socket = ends[0], "r"))) abort();
    return true;
}

oam_bridge *oam_bridge_create(oam_message_callback callback, void *user_data) {
    oam_bridge *bridge = callback ? calloc(1, sizeof *bridge) : NULL;
    if (!bridge || !start_child(bridge)) {
        free(bridge);
        return NULL;
    }
    bridge->callback = callback;
    bridge->user_data = user_data;
    bridge->last = &bridge->first;
    pthread_mutex_init(&bridge->lock, NULL);
    pthread_cond_init(&bridge->changed, NULL);
    /* Our threads take no signal: one would cut a read short. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_mutex_lock(&bridge->lock);
    if (pthread_create(&bridge->writer, NULL, write_frames, bridge)) abort();
    if (pthread_create(&bridge->reader, NULL, read_lines, bridge)) abort();
    pthread_mutex_unlock(&bridge->lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return bridge;
}

int oam_bridge_send(oam_bridge *bridge, const char *json_line) {
    if (!bridge || !json_line) return OAM_ERROR_INVALID_ARGUMENT;
    if (!is_utf8((const unsigned char *)json_line)) return OAM_ERROR_INVALID_UTF8;
    pthread_mutex_lock(&bridge->lock);
    enqueue(bridge, 0, 0, json_line);
    pthread_mutex_unlock(&bridge->lock);
    return OAM_OK;
}

char *oam_call_blocking(oam_bridge *bridge, const char *request, int timeout_ms) {
    if (!bridge || !request) return NULL;
    pthread_mutex_lock(&bridge->lock);
    waiter self = {bridge->waiters, ++bridge->tickets, NULL}, **link = &bridge->waiters;
    bridge->waiters = &self;
    enqueue(bridge, self.ticket, timeout_ms, request);
    while (!self.response && !bridge->is_gone) pthread_cond_wait(&bridge->changed, &bridge->lock);
    while (*link != &self) link = &(*link)->next;
    *link = self.next;
    pthread_mutex_unlock(&bridge->lock);
    return self.response ? self.response : strdup(GONE);
}

void oam_bridge_destroy(oam_bridge *bridge) {
    if (!bridge) return;
    pthread_mutex_lock(&bridge->lock);
    bool is_in_callback = pthread_equal(pthread_self(), bridge->reader);
    bool is_again = bridge->is_closing; /* from a callback that another destroy is waiting for */
    if (!is_again && !bridge->is_gone) kill(bridge->child, SIGKILL); /* it keeps nothing on disk */
    bridge->is_closing = true;
    pthread_cond_broadcast(&bridge->changed);
    pthread_mutex_unlock(&bridge->lock);
    if (is_again) return;
    shutdown(bridge->socket, SHUT_RDWR);
    if (is_in_callback) {
        bridge->frees_itself = true;
        pthread_detach(bridge->reader);
    } else {
        pthread_join(bridge->reader, NULL);
        free_bridge(bridge);
    }
}

const char *oam_version(void) { return OAM_VERSION; }

void oam_string_free(char *string) { free(string); }
