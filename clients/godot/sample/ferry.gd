extends VBoxContainer
## Talk to a ferryman. Type a line, or press one of his suggestions.

const FARE := 3

var coins := 10

@onready var odo: OamCharacter = $Odo


func _ready() -> void:
	odo.add_tool("get_fare", "What a crossing costs.", func(): return "%d coins" % FARE)
	var parameters := {"count": {"type": "integer", "minimum": 1}}
	odo.add_tool("sell_tickets", "Sell tickets for the ferry.", sell_tickets, parameters)
	odo.line_changed.connect($Line.set_text)
	odo.emotion_changed.connect($Emotion.set_text)
	odo.failed.connect(func(error): $Line.text = error.message)
	odo.replied.connect(show_suggestions)
	$Entry.text_submitted.connect(say)
	odo.prepare()


func sell_tickets(count: int) -> Variant:
	if count * FARE > coins:
		return OamTool.Failure.new("The traveller has only %d coins." % coins)
	coins -= count * FARE
	$Purse.text = "%d coins" % coins
	return "Sold %d for %d coins." % [count, count * FARE]


func say(line: String) -> void:
	$Entry.clear()
	$Line.text = "…"
	for button in $Suggestions.get_children():
		button.queue_free()
	odo.talk(line)


func show_suggestions(reply: Dictionary) -> void:
	for option: String in reply.playerOptions:
		var button := Button.new()
		button.text = option
		button.pressed.connect(say.bind(option))
		$Suggestions.add_child(button)
