"""Stands in for the Swift side of apple-fm-sdk, as its `_ctypes_bindings`.

It plays `state.replies`, calls back from threads, counts handles, and notes in `state.faults`
whatever would crash or hang a Mac. A process of its own reads its state from APPLE_STAND_IN.
"""

import ctypes
import itertools
import json
import os
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

from ._rules import check_schema, check_transcript

FMGeneratedContentRef = ctypes.c_void_p
FMComposedPromptAddImageErrorUnsupportedOS = 1
FMComposedPromptAddImageErrorUnsupportedSDK = 2
UNKNOWN, DECODING, BAD_SCHEMA = 255, 6, 10


class String(ctypes.Union):
    _fields_ = (("raw", ctypes.POINTER(ctypes.c_char)), ("data", ctypes.c_char_p))

    def __len__(self):
        return len(self.data or b"")

    def __getitem__(self, where):
        return String(data=self.data[where])

    def __str__(self):
        return self.data.decode()


_int, _pointer = ctypes.c_int, ctypes.c_void_p
FMLanguageModelSessionResponseCallback = ctypes.CFUNCTYPE(
    None, _int, String, ctypes.c_size_t, _pointer
)
FMLanguageModelSessionStructuredResponseCallback = ctypes.CFUNCTYPE(None, _int, _pointer, _pointer)
FMSystemLanguageModelTokenCountCallback = ctypes.CFUNCTYPE(None, _int, _int, _pointer, _pointer)

state = SimpleNamespace()
handles = {}
_numbers = itertools.count(1)


def reset(**changes):
    usual = {"unavailable": None, "context_size": 4096, "counts": True, "takes_images": True}
    vars(state).update(usual, replies=[], requests=[], faults=[], cancels=0)
    vars(state).update(changes)


reset(**json.loads(os.environ.get("APPLE_STAND_IN", "{}")))


def _new(kind, **fields):
    handle = next(_numbers)
    handles[handle] = SimpleNamespace(kind=kind, **fields)
    return handle


def _get(handle, kind):
    found = handles.get(handle)
    if found is None or found.kind != kind:
        state.faults.append(f"{handle} is not a live {kind}")
        raise ReferenceError(state.faults[-1])
    return found


def _later(work):
    threading.Thread(target=work, daemon=True).start()


def _text(callback, status, text, user):
    data = None if text is None else text.encode()
    callback(status, String(data=data), len(data or b""), user)


def FMRelease(handle):
    if (freed := handles.pop(handle, None)) is None:
        state.faults.append(f"{handle} is released twice")
    elif freed.kind == "stream":
        freed.cancelled.set()


def FMFreeString(pointer):
    """Error texts are Python's here."""


def _fail(code, description, status, problem):
    code._obj.value = status
    text = ctypes.create_string_buffer(repr(problem).encode())
    description._obj.contents = ctypes.c_char.from_buffer(text)


def FMSystemLanguageModelCreate(use_case, guardrails):
    return _new("model", guardrails=guardrails)


def FMSystemLanguageModelIsAvailable(model, reason):
    reason._obj.value = state.unavailable or 0
    return state.unavailable is None


def FMSystemLanguageModelGetContextSize(model):
    return state.context_size


def _count(text, user, callback):
    is_refused = not state.counts or "data:image" in text
    _later(lambda: callback(UNKNOWN * is_refused, len(text.split()), None, user))
    return _new("task", cancelled=threading.Event())


def FMSystemLanguageModelTokenCountForInstructions(model, text, user, callback):
    return _count(text.decode(), user, callback)


def FMSystemLanguageModelTokenCountForTranscript(model, session, user, callback):
    return _count(json.dumps(_get(session, "session").entries), user, callback)


def FMTranscriptCreateFromJSONString(text, code, description):
    document = json.loads(text)
    try:
        check_transcript(document)
    except (AssertionError, LookupError) as problem:
        return _fail(code, description, DECODING, problem)
    return _new("session", entries=document["transcript"]["entries"], version=document["version"])


def FMLanguageModelSessionCreateFromTranscript(past, model, tools, count):
    past = _get(past, "session")
    return _new(
        "session",
        entries=past.entries,
        version=past.version,
        guardrails=_get(model, "model").guardrails,
        tools={_get(tool, "tool").name: tool for tool in tools[:count]},
        is_used=False,
        is_responding=False,
    )


def FMLanguageModelSessionIsResponding(session):
    return _get(session, "session").is_responding


def FMLanguageModelSessionReset(session):
    _get(session, "session")


def FMComposedPromptInitialize():
    return _new("prompt", text="", images=[])


def FMComposedPromptAddText(prompt, text):
    _get(prompt, "prompt").text += text.partition(b"\0")[0].decode()


def FMComposedPromptAddAttachment(prompt, path, label, reason):
    reason._obj.value = FMComposedPromptAddImageErrorUnsupportedOS
    _get(prompt, "prompt").images.append(Path(path.decode()).read_bytes())
    return state.takes_images


def FMTaskCancel(task):
    state.cancels += 1
    _get(task, "task").cancelled.set()


def _begin(route, session, prompt, options, schema=None):
    session, prompt = _get(session, "session"), _get(prompt, "prompt")
    if session.is_used:
        state.faults.append("a session is used twice")
    session.is_used = session.is_responding = True
    request = SimpleNamespace(
        route=route,
        entries=session.entries,
        version=session.version,
        guardrails=session.guardrails,
        tools={name: _get(tool, "tool").properties for name, tool in session.tools.items()},
        prompt=prompt.text,
        images=prompt.images,
        options=json.loads(options),
        schema=schema,
    )
    state.requests.append(request)
    return session, state.replies.pop(0)


def FMLanguageModelSessionRespond(session, prompt, options, user, callback):
    session, reply = _begin("respond", session, prompt, options)
    cancelled = threading.Event()

    def work():
        calls = [threading.Thread(target=_call, args=(session, *c)) for c in reply.get("calls", ())]
        for act in (threading.Thread.start, threading.Thread.join):  # a call ignores a cancel
            for call in calls:
                act(call)
        if cancelled.wait(reply.get("wait", 0)):
            outcome = UNKNOWN, "cancelled"
        else:
            state.faults += ["a made-up tool result reached the model"] * bool(calls)
            outcome = reply.get("error") or (0, reply.get("text"))
        session.is_responding = False
        _text(callback, *outcome, user)

    _later(work)
    return _new("task", cancelled=cancelled)


def _call(session, name, arguments):
    tool, number = _get(session.tools[name], "tool"), next(_numbers)
    tool.callback()(_new("content", text=json.dumps(arguments)), number)
    time.sleep(0.005)
    tool.waiting[number] = finished = threading.Event()
    if not finished.wait(30):
        state.faults.append("a call hangs")


def FMBridgedToolFinishCall(tool, number, output):
    if finished := _get(tool, "tool").waiting.pop(number, None):
        finished.set()


def FMLanguageModelSessionRespondWithSchemaFromJSON(session, prompt, text, options, user, callback):
    session, reply = _begin("guided", session, prompt, options, schema := json.loads(text))
    cancelled = threading.Event()
    try:
        check_schema(schema)
    except (AssertionError, LookupError) as problem:
        state.faults.append(f"a schema is refused: {problem!r}")
        reply = {"error": (BAD_SCHEMA, repr(problem))}

    def work():
        is_cancelled = cancelled.wait(reply.get("wait", 0))
        status, value = (UNKNOWN, "") if is_cancelled else reply.get("error") or (0, reply["json"])
        session.is_responding = False
        callback(status, _new("content", text=json.dumps(value)), user)

    _later(work)
    return _new("task", cancelled=cancelled)


def FMGeneratedContentGetJSONString(content):
    return String(data=_get(content, "content").text.encode())


def FMLanguageModelSessionStreamResponse(session, prompt, options):
    _, reply = _begin("stream", session, prompt, options)
    return _new("stream", reply=reply, cancelled=threading.Event())


def FMLanguageModelSessionResponseStreamIterate(stream, user, callback):
    stream, held = _get(stream, "stream"), weakref.ref(callback)
    reply = stream.reply

    def send(status, text):
        if alive := held():
            _text(alive, status, text, user)
        else:
            state.faults.append("a callback is called after it was collected")

    def work():
        for snapshot in reply.get("snapshots") or [reply.get("text", "")]:
            send(0, snapshot)
            if stream.cancelled.wait(reply.get("wait", 0)):
                state.cancels += 1
                time.sleep(0.05)
                return send(UNKNOWN, "Stream cancelled")
        return send(*reply.get("error") or (0, None))

    _later(work)


def FMGenerationSchemaCreate(name, description):
    return _new("schema", name=name.decode(), properties={}, nested={})


def FMGenerationSchemaAddReferenceSchema(schema, nested):
    nested = _get(nested, "schema")
    _get(schema, "schema").nested[nested.name] = nested


def FMGenerationSchemaPropertyCreate(name, description, kind, is_optional):
    rules = {"type": kind.decode(), "optional": is_optional}
    return _new("property", name=name.decode(), rules=rules)


def FMGenerationSchemaAddProperty(schema, member):
    member = _get(member, "property")
    _get(schema, "schema").properties[member.name] = member.rules


def _guide(name):
    def add(member, value, is_for_items):
        _get(member, "property").rules[f"items.{name}" if is_for_items else name] = value

    return add


FMGenerationSchemaPropertyAddMinimumGuide = _guide("minimum")
FMGenerationSchemaPropertyAddMaximumGuide = _guide("maximum")
FMGenerationSchemaPropertyAddMinItemsGuide = _guide("minItems")
FMGenerationSchemaPropertyAddMaxItemsGuide = _guide("maxItems")


def FMGenerationSchemaPropertyAddAnyOfGuide(member, choices, count, is_for_items):
    _guide("enum")(member, [ctypes.string_at(c).decode() for c in choices[:count]], is_for_items)


def FMBridgedToolCreate(name, description, schema, callback, code, error):
    schema = _get(schema, "schema")
    plain = {"string", "integer", "number", *schema.nested}
    known = {"boolean", *plain, *(f"array<{kind}>" for kind in plain)}
    for part in (schema, *schema.nested.values()):
        if unknown := {rules["type"] for rules in part.properties.values()} - known:
            state.faults.append(f"a tool has the types {unknown}")
            return _fail(code, error, BAD_SCHEMA, unknown)
    fields = {"properties": schema.properties, "callback": weakref.ref(callback), "waiting": {}}
    return _new("tool", name=name.decode(), **fields)
