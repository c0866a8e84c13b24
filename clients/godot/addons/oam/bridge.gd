class_name OamBridge
extends Node
## The one connection to oam that a game needs. It starts oam, and ends it with the game.
##
## Keep it in the tree for as long as its characters, for instance in an autoloaded scene.

## oam did not start, or has gone. Every request fails from now on.
signal disconnected(error: Dictionary)
## A notification outside any request, such as world/changed.
signal notified(method: String, params: Dictionary)

const _MAX_MESSAGE_BYTES := 16 << 20
const _START_SECONDS := 60.0
const _RETRY_SECONDS := 0.1

## A name on the PATH, or the path of a bundle's oam. A relative path starts at the game's folder.
@export var program := "oam"
## Flags for `oam websocket`, such as --model=NAME.
@export var flags: PackedStringArray
## Join an `oam websocket` that is running, such as ws://127.0.0.1:1977, and start nothing.
@export var address := ""
## The key of the listener at [member address].
@export var key := ""

var _socket: WebSocketPeer
var _url := ""
var _pid := -1
var _has_opened := false
var _waited_seconds := 0.0
var _next_try_seconds := 0.0
var _ending := {}
var _last_id := 0
var _unsent: Array[String] = []
var _requests := {}
var _running_tools := {}


class _Request:
	signal finished(response: Dictionary)
	var on_event: Callable
	var on_call: Callable


func _ready() -> void:
	process_mode = Node.PROCESS_MODE_ALWAYS  # games pause for dialogue
	_url = address
	if _url.is_empty():
		_start()


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE:
		_hang_up()


func _process(delta: float) -> void:
	if _ending:
		return
	if _socket:
		_socket.poll()
	match _socket.get_ready_state() if _socket else WebSocketPeer.STATE_CLOSED:
		WebSocketPeer.STATE_OPEN:
			_has_opened = true
			_flush()
			while _socket.get_available_packet_count() > 0:
				_handle(OamJson.parse(_socket.get_packet().get_string_from_utf8()))
		WebSocketPeer.STATE_CLOSED:
			_reconnect(delta)


## Any method of the protocol. Await it for {"result": …} or {"error": {"code", "message"}}.
## [param on_event] gets each streamed event, and [param on_call] answers each call of a tool.
func request(
	method: String, params := {}, on_event := Callable(), on_call := Callable()
) -> Dictionary:
	if _ending:
		return {"error": _ending}
	_last_id += 1
	var id := str(_last_id)
	if not _send({"id": id, "method": method, "params": params}):
		return _failure("limit_reached", "the request is over %d MiB" % (_MAX_MESSAGE_BYTES >> 20))
	var waiting := _Request.new()
	waiting.on_event = on_event
	waiting.on_call = on_call
	_requests[id] = waiting
	return await waiting.finished


func _start() -> void:
	var probe := TCPServer.new()
	probe.listen(0, "127.0.0.1")
	var port := probe.get_local_port()
	probe.stop()
	_url = "ws://127.0.0.1:%d" % port
	key = Crypto.new().generate_random_bytes(24).hex_encode()
	var arguments := PackedStringArray(["websocket", "--once", "--port=%d" % port]) + flags
	# In the environment, since other users can read a process's arguments.
	var earlier_key := OS.get_environment("OAM_API_KEY")
	OS.set_environment("OAM_API_KEY", key)
	_pid = OS.create_process(_program_path(), arguments)
	OS.set_environment("OAM_API_KEY", earlier_key)


func _program_path() -> String:
	if program.is_absolute_path() or not "/" in program:
		return ProjectSettings.globalize_path(program)
	if OS.has_feature("editor"):
		return ProjectSettings.globalize_path("res://").path_join(program)
	return OS.get_executable_path().get_base_dir().path_join(program)


## Our own oam takes a moment to listen, so it is tried until it does.
func _reconnect(delta: float) -> void:
	_waited_seconds += delta
	if _has_opened:
		_end("oam closed the connection")
	elif address and _socket:
		_end("nothing listens at %s, or it wants another key" % address)
	elif not address and (_pid < 0 or not OS.is_process_running(_pid)):
		_pid = -1
		_end("%s is missing, or stopped; the terminal has the cause" % program)
	elif _waited_seconds > _START_SECONDS:
		_end("%s did not listen within %d seconds" % [program, _START_SECONDS])
	elif _waited_seconds >= _next_try_seconds:
		_next_try_seconds = _waited_seconds + _RETRY_SECONDS
		_socket = WebSocketPeer.new()
		_socket.inbound_buffer_size = 2 * _MAX_MESSAGE_BYTES
		_socket.outbound_buffer_size = 2 * _MAX_MESSAGE_BYTES
		if key:
			_socket.handshake_headers = ["Authorization: Bearer " + key]
		_socket.connect_to_url(_url)


func _send(message: Dictionary) -> bool:
	message["jsonrpc"] = "2.0"
	var text := OamJson.stringify(message)
	if text.to_utf8_buffer().size() > _MAX_MESSAGE_BYTES:
		return false
	_unsent.append(text)
	return true


func _flush() -> void:
	while _unsent and _socket.get_current_outbound_buffered_amount() == 0:
		_socket.send_text(_unsent.pop_front())


func _handle(message: Dictionary) -> void:
	if not message.has("method"):
		_finish(message)
		return
	var params: Dictionary = message.params
	var waiting: _Request = _requests.get(params.get("requestId"))
	if message.method == "tool/call":
		_answer(message.id, params["call"], waiting.on_call if waiting else Callable())
	elif message.method == "tool/cancel":
		_running_tools.erase(params.id)
	elif not params.has("requestId"):
		notified.emit(message.method, params)
	elif waiting and waiting.on_event.is_valid():
		waiting.on_event.call(params.event)


func _finish(message: Dictionary) -> void:
	var response := {"result": message.get("result")}
	if message.has("error"):
		response = _failure(message.error.data.code, message.error.message)
	else:
		for warning: String in message.result.get("warnings", []):
			push_warning("oam: " + warning)
	# Without an id, oam could not read a message: there is no telling whose answer will never come.
	_resolve(_requests.keys() if message.id == null else [message.id], response)


func _resolve(ids: Array, response: Dictionary) -> void:
	for id: String in ids:
		var waiting: _Request = _requests.get(id)
		if _requests.erase(id):
			waiting.finished.emit(response)


func _answer(id: String, tool_call: Dictionary, on_call: Callable) -> void:
	_running_tools[id] = true
	var output: Variant = OamTool.Failure.new("the game has no tool %s" % tool_call.name)
	if on_call.is_valid():
		output = await on_call.call(tool_call)
	var result := {"output": output}
	if output is OamTool.Failure:
		result = {"output": output.reason, "isError": true}
	if _running_tools.erase(id) and not _send({"id": id, "result": result}):
		_send({"id": id, "result": {"output": "the result is too large", "isError": true}})


func _end(cause: String) -> void:
	_ending = _failure("disconnected", cause).error
	_hang_up()
	disconnected.emit(_ending)
	_resolve(_requests.keys(), {"error": _ending})


func _hang_up() -> void:
	if _socket:
		_socket.close(-1)
	if _pid > 0:
		OS.kill(_pid)
		_pid = -1


static func _failure(code: String, message: String) -> Dictionary:
	return {"error": {"code": code, "message": message}}
