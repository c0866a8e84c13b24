class_name OamJson
## Godot's JSON, repaired where it would change a player's text or a world's numbers.


## Godot's own leaves most control characters bare, and writes one as \v.
static func stringify(value: Variant) -> String:
	var parts := JSON.stringify(value, "", false, true).split(r"\\")
	for index in parts.size():
		parts[index] = parts[index].replace(r"\v", char(11))
	var text := r"\\".join(parts)
	for code in range(1, 32):
		text = text.replace(char(code), "\\u%04x" % code)
	return text


## Godot's own reads 3 as 3.0, which a character would then say. Null if it is not JSON.
static func parse(text: String) -> Variant:
	var parser := JSON.new()
	if parser.parse(text.trim_prefix(char(0xFEFF))) != OK:
		return null
	return _with_integers(parser.data, _numbers_backwards(text))


## Each number as it is written, the last first.
static func _numbers_backwards(text: String) -> Array:
	var parts := text.replace(r"\\", "").replace('\\"', "").split('"')
	var numbers := []
	for index in range(0, parts.size(), 2):  # the others are inside strings
		var between := parts[index]
		for mark in "[]{}: \t\r\n":
			between = between.replace(mark, ",")
		for word in between.split(",", false):
			if word.is_valid_float():
				numbers.append(word)
	numbers.reverse()
	return numbers


static func _with_integers(value: Variant, numbers: Array) -> Variant:
	if value is Dictionary or value is Array:
		for key: Variant in value.keys() if value is Dictionary else range(value.size()):
			value[key] = _with_integers(value[key], numbers)
	elif value is float and numbers:
		var written: String = numbers.pop_back()
		if written.is_valid_int() and absf(value) < 2.0 ** 63 and written.to_float() == value:
			return written.to_int()
	return value
