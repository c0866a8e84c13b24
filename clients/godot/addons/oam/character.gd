class_name OamCharacter
extends Node
## An NPC. Set its properties and add its tools before its first use, which creates it.

## The whole line so far, each time that it changes.
signal line_changed(text: String)
signal emotion_changed(emotion: String)
## The turn is over: line, emotion, playerOptions, endsConversation, relationship, toolCalls.
signal replied(reply: Dictionary)
## With code and message. A cancelled turn has the code "cancelled".
signal failed(error: Dictionary)

@export var bridge: OamBridge
@export var world: OamWorld

@export_group("Persona")
## The node's own name, if this is empty.
@export var display_name := ""
@export var role := ""
@export_multiline var personality := ""
@export_multiline var speaking_style := ""
@export_multiline var backstory := ""
@export var goals: PackedStringArray
@export var knowledge: PackedStringArray
@export var secrets: PackedStringArray
## Other keys of a persona, such as maxSentences.
@export var more_persona := {}

@export_group("")
## As in docs/games.md, such as {"worldContextPaths": ["ferry"]}.
@export var options := {}

var _id := ""
var _tools := {}
var _line := ""


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE and _id and is_instance_valid(bridge):
		bridge.request("npc/delete", {"npc": _id})


## The arguments are those of [OamTool].
func add_tool(
	tool_name: String, description: String, function: Callable, parameters := {}
) -> OamTool:
	_tools[tool_name] = OamTool.new(tool_name, description, function, parameters)
	if _id:
		_ask("npc/update", {"tools": _definitions()})
	return _tools[tool_name]


## Await it behind a loading screen: the model loads, and reads the persona.
func prepare() -> void:
	if _id.is_empty():
		await _create(true)


## Await it for the reply, which is empty if the turn failed; or use the signals.
## [param context] holds for this turn alone.
func talk(line: String, context: Variant = null) -> Dictionary:
	var reply := await _ask("npc/talk", {"line": line, "context": context, "stream": true})
	_line = ""
	if reply:
		replied.emit(reply)
	return reply


## Await it for one remark, without history or tools.
func bark(situation := "") -> String:
	return (await _ask("npc/bark", {"situation": situation if situation else null})).get("line", "")


## For when the player walks away. The turn leaves no trace in the character's history.
func cancel() -> void:
	await _ask("npc/cancel", {})


## Await it, for your save file: persona, options, memory and conversation. Empty on a failure.
func save() -> String:
	var result := await _ask("npc/state", {})
	return OamJson.stringify(result.state) if result else ""


## Await it. If the save cannot be read, it gives false and the character stays as it was.
func restore(saved: String) -> bool:
	var params := _setting(true)
	params["state"] = OamJson.parse(saved)
	if not _result(await bridge.request("npc/restore", params)):
		return false
	if _id:
		bridge.request("npc/delete", {"npc": _id})
	_id = params.npc
	return true


func _create(prewarm: bool) -> void:
	var params := _setting(prewarm)
	params["options"] = options
	params["persona"] = {
		"name": display_name if display_name else str(name),
		"role": role,
		"personality": personality,
		"speakingStyle": speaking_style,
		"backstory": backstory,
		"goals": goals,
		"knowledge": knowledge,
		"secrets": secrets,
	}.merged(more_persona, true)
	_id = params.npc
	if not _result(await bridge.request("npc/create", params)):
		_id = ""


func _setting(prewarm: bool) -> Dictionary:
	return {
		"npc": Crypto.new().generate_random_bytes(16).hex_encode(),
		"tools": _definitions(),
		"world": world.id() if world else null,
		"prewarm": prewarm,
	}


func _definitions() -> Array:
	return _tools.values().map(func(tool: OamTool): return tool.definition)


func _ask(method: String, params: Dictionary) -> Dictionary:
	if _id.is_empty():
		_create(false)  # not awaited, so that requests keep the order in which they were made
	params["npc"] = _id
	var response := await bridge.request(method, params, _show, _run_tool)
	return _result(response) if _id else {}  # a failure to create has been reported


func _result(response: Dictionary) -> Dictionary:
	if response.has("error"):
		if response.error.code != "cancelled":
			push_warning("oam: %s: %s" % [name, response.error.message])
		failed.emit(response.error)
	return response.get("result", {})


func _show(event: Dictionary) -> void:
	match event.type:
		"emotion":
			emotion_changed.emit(event.emotion)
		"lineDelta", "lineReset":
			_line = event.line if event.type == "lineReset" else _line + event.delta
			line_changed.emit(_line)


func _run_tool(tool_call: Dictionary) -> Variant:
	if not _tools.has(tool_call.name):
		return OamTool.Failure.new("the game has no tool %s" % tool_call.name)
	return await _tools[tool_call.name].run(tool_call.arguments)
