class_name OamTool
extends RefCounted
## Something of the game's that a character may call.

## What oam is sent. Add to it for keys such as timeoutSeconds.
var definition: Dictionary
var _function: Callable


## Return one from a tool to refuse. The character reads the reason.
class Failure:
	var reason: String

	func _init(why: String) -> void:
		reason = why


## [param parameters] has a JSON Schema for each argument of [param function], by name and in its
## order. One with a "default" is optional. The function may await.
func _init(name: String, description: String, function: Callable, parameters := {}) -> void:
	var required := parameters.keys().filter(func(key): return not parameters[key].has("default"))
	var schema := {"type": "object", "properties": parameters, "required": required}
	definition = {"name": name, "description": description, "parameters": schema}
	_function = function


func run(arguments: Dictionary) -> Variant:
	var values := []
	var parameters: Dictionary = definition.parameters.properties
	for key: String in parameters:
		values.append(arguments.get(key, parameters[key].get("default")))
	if not _function.is_valid() or _function.get_argument_count() < values.size():
		push_error("oam: the function of %s does not take its parameters" % definition.name)
		return Failure.new("the tool is out of order")
	var output: Variant = await _function.callv(values)
	return "Done." if output == null else output
