"""The emotions that a character can show."""

import re

_SYNONYMS = {
    "neutral": "calm indifferent serious stoic",
    "happy": "cheerful joyful glad pleased delighted friendly warm content",
    "sad": "unhappy sorrowful melancholy gloomy mournful disappointed",
    "angry": "furious mad enraged irate hostile",
    "afraid": "scared fearful frightened terrified",
    "surprised": "shocked astonished amazed startled",
    "suspicious": "wary distrustful skeptical sceptical cautious",
    "amused": "laughing playful teasing",
    "disgusted": "revolted repulsed contemptuous",
    "excited": "eager enthusiastic thrilled",
    "curious": "intrigued interested inquisitive",
    "confused": "puzzled baffled bewildered perplexed",
    "worried": "anxious nervous concerned uneasy",
    "grateful": "thankful appreciative",
    "annoyed": "gruff irritated grumpy impatient frustrated",
    "proud": "smug boastful confident",
}
EMOTIONS = tuple(_SYNONYMS)
_BY_WORD = {word: name for name, more in _SYNONYMS.items() for word in (name, *more.split())}


def parse_emotion(word: object, unknown: str = "neutral") -> str:
    return _BY_WORD.get(re.sub(r"^[\W_]+|[\W_]+$", "", str(word)).lower(), unknown)
