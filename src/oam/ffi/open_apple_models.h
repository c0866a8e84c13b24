/* The oam bridge in a C library. Messages are the JSON-RPC 2.0 of `oam stdio`, one to a call or
 * callback, without a newline. Any thread may call any function. */
#ifndef OPEN_APPLE_MODELS_H
#define OPEN_APPLE_MODELS_H

#ifdef __cplusplus
extern "C" {
#endif

#define OAM_OK 0
#define OAM_ERROR_INVALID_ARGUMENT (-1)
#define OAM_ERROR_INVALID_UTF8 (-2)

typedef struct oam_bridge oam_bridge;

/* Runs on a thread of the bridge, one call at a time. The line dies when it returns. It may call
 * oam_bridge_send or oam_bridge_destroy, but never oam_call_blocking. */
typedef void (*oam_message_callback)(const char *json_line, void *user_data);

/* NULL if the callback is NULL or the bridge cannot be started. user_data must outlive it. */
oam_bridge *oam_bridge_create(oam_message_callback callback, void *user_data);

/* Copies the message into a queue and returns. Bad JSON is reported through the callback. */
int oam_bridge_send(oam_bridge *bridge, const char *json_line);

/* Cancels all work and waits for a running callback; none follows. No other thread may be inside
 * a call on this bridge: send a shutdown notification first, and let those calls return. */
void oam_bridge_destroy(oam_bridge *bridge);

/* A static string. */
const char *oam_version(void);

/* Returns the response, to be freed with oam_string_free; NULL only for NULL arguments. "jsonrpc"
 * and "id" may be left out. A timeout of 0 or less is unlimited; when one expires, the request is
 * cancelled and the error is -32024. Events and tool/call requests still go to the callback. */
char *oam_call_blocking(oam_bridge *bridge, const char *request, int timeout_ms);

void oam_string_free(char *string);

#ifdef __cplusplus
}
#endif

#endif
