extends SceneTree
## Plays the add-on and its sample as a game would, and writes what it saw to seen.json.
## After --: the name of a function below, then the address and the key of a listener, if any.

var seen := {"texts": [], "errors": [], "changes": []}


func _initialize() -> void:
	await process_frame
	await call(OS.get_cmdline_user_args()[0])
	FileAccess.open("res://seen.json", FileAccess.WRITE).store_string(OamJson.stringify(seen))
	quit()


func sample() -> void:
	var scene: Node = load("res://sample/ferry.tscn").instantiate()
	root.add_child(scene)
	scene.get_node("Entry").text_submitted.emit("Two tickets, please.")
	await scene.odo.replied
	for label in ["Line", "Emotion", "Purse"]:
		seen[label] = scene.get_node(label).text
	seen["buttons"] = scene.get_node("Suggestions").get_children().map(func(b): return b.text)


func missing() -> void:
	var bridge := OamBridge.new()
	bridge.program = "no-such-oam"
	root.add_child(bridge)
	seen["reply"] = await character(bridge).talk("Hello?")


func character(bridge: OamBridge) -> OamCharacter:
	var odo := OamCharacter.new()
	odo.name = "Odo"
	odo.bridge = bridge
	odo.failed.connect(func(error): seen.errors.append(error.code))
	root.add_child(odo)
	return odo


func book(names: Array, deck: String, bags: Variant, tip: float) -> String:
	await create_timer(0.01).timeout
	return "%s %s %s %s" % ["+".join(names), deck, bags, tip]


func everything() -> void:
	paused = true
	var bridge := OamBridge.new()
	if OS.get_cmdline_user_args().size() > 1:
		bridge.address = OS.get_cmdline_user_args()[1]
		bridge.key = OS.get_cmdline_user_args()[2]
	bridge.notified.connect(func(_method, change): seen.changes.append(change.newValue))
	root.add_child(bridge)

	var world := OamWorld.new()
	world.bridge = bridge
	world.initial_state = {"fare": 2.5, "tide": [1.0, -2, "3\\", 1e-7, 2 ** 62 + 1], "log": "é".repeat(300_000)}
	root.add_child(world)
	await bridge.request("world/subscribe", {"world": world.id(), "path": "sign"})
	world.set_fact("sign", "\"\\v\n\u0001\u000b🚢")
	var saved_world := await world.save()
	var sign_changes: Array = seen.changes.duplicate()
	world.set_fact("fare", 9)
	seen["worldRestores"] = [await world.restore(saved_world), await world.restore("{")]
	seen["changes"] = sign_changes
	seen["world"] = await world.get_fact("")

	var odo := character(bridge)
	odo.world = world
	odo.add_tool("book", "Books.", book, {
		"names": {"type": "array", "items": {"type": "string"}},
		"deck": {"enum": ["Upper", "Lower"]},
		"bags": {"type": "integer"},
		"tip": {"type": "number", "default": 0.5},
	})
	odo.add_tool("refuse", "Refuses.", func(): return OamTool.Failure.new("no oil"))
	await odo.prepare()
	odo.add_tool("wait", "Waits.", func(): await odo.cancel())
	odo.line_changed.connect(seen.texts.append)
	odo.emotion_changed.connect(func(emotion): seen["emotion"] = emotion)
	seen["reply"] = await odo.talk("Book us.")
	odo.line_changed.disconnect(seen.texts.append)
	await odo.talk("Wait.")

	var saved := await odo.save()
	seen["restores"] = [await odo.restore(saved.left(-9)), await odo.restore(saved)]
	seen["restored"] = (await bridge.request("npc/list")).result.npcs
	seen["replyAfterRestoring"] = await odo.talk("Again.")
	odo.free()
	seen["afterFreeing"] = (await bridge.request("npc/list")).result.npcs

	await bridge.request("shutdown")
	seen["gone"] = (await bridge.request("ping")).error.code
