/* A character through the C library:
 *
 *   oam build-library lib
 *   cc examples/ferryman.c -Ilib -Llib -lOpenAppleModelsFFI -Wl,-rpath,"$PWD/lib" -o ferryman
 *
 * A game would read the messages with its own JSON parser. */
#include <open_apple_models.h>
#include <stdio.h>
#include <string.h>

static oam_bridge *bridge;

static void on_message(const char *line, void *user_data) {
    char reply[128];
    int call;
    (void)user_data;
    if (sscanf(line, "{\"jsonrpc\":\"2.0\",\"id\":\"t-%d\"", &call) == 1) {
        snprintf(reply, sizeof reply,
                 "{\"jsonrpc\":\"2.0\",\"id\":\"t-%d\",\"result\":{\"output\":\"3 copper coins\"}}",
                 call);
        oam_bridge_send(bridge, reply);
    }
}

static int ask(const char *request) {
    char *response = oam_call_blocking(bridge, request, 0);
    int is_result = strstr(response, "\"result\":") != NULL;
    puts(response);
    oam_string_free(response);
    return is_result;
}

int main(void) {
    if (!(bridge = oam_bridge_create(on_message, NULL))) return 1;
    int is_done =
        ask("{\"method\":\"npc/create\",\"params\":{\"npc\":\"odo\","
            "\"persona\":{\"name\":\"Odo\",\"role\":\"a ferryman\"},"
            "\"tools\":[{\"name\":\"get_fare\",\"description\":\"What a crossing costs.\"}],"
            "\"options\":{\"groundingTool\":\"get_fare\"}}}") &&
        ask("{\"method\":\"npc/talk\",\"params\":{\"npc\":\"odo\","
            "\"line\":\"What does a crossing cost?\"}}");
    oam_bridge_destroy(bridge);
    return !is_done;
}
