class_name OamWorld
extends Node
## One dictionary of facts that characters share.

signal failed(error: Dictionary)

@export var bridge: OamBridge
## What the world holds at first.
@export var initial_state := {}

var _id := ""


func _notification(what: int) -> void:
	if what == NOTIFICATION_PREDELETE and _id and is_instance_valid(bridge):
		bridge.request("world/delete", {"world": _id})


## Its name in the protocol. The world is created at its first use.
func id() -> String:
	if _id.is_empty():
		_id = str(get_instance_id())
		_ask("world/create", {"state": initial_state})  # oam takes requests in order
	return _id


## Await it. [param path] is written as ferry.fare or crew[0].name.
func get_fact(path: String) -> Variant:
	return (await _ask("world/get", {"path": path})).get("value")


func set_fact(path: String, value: Variant) -> void:
	await _ask("world/set", {"path": path, "value": value})


## Await it, for your save file. It is empty on a failure.
func save() -> String:
	var result := await _ask("world/snapshot", {})
	return OamJson.stringify(result.state) if result else ""


## If the save cannot be read, it gives false and the world stays as it was.
func restore(saved: String) -> bool:
	return not (await _ask("world/set", {"path": "", "value": OamJson.parse(saved)})).is_empty()


func _ask(method: String, params: Dictionary) -> Dictionary:
	params["world"] = id()
	var response := await bridge.request(method, params)
	if response.has("error"):
		push_warning("oam: %s: %s" % [name, response.error.message])
		failed.emit(response.error)
	return response.get("result", {})
