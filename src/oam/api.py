"""All that `from oam import …` offers."""

from oam.agent.agent import Agent
from oam.batch.library import BatchResult, run_batch
from oam.core.calls import ToolCall, ToolOutput, ToolRecord
from oam.core.errors import OamError
from oam.core.events import (
    Completed,
    Event,
    GuardIntervened,
    Intervention,
    ModelStep,
    Partial,
    Paused,
    StepRecord,
    Text,
    Thought,
    ToolCallCompleted,
    ToolCallStarted,
    Usage,
)
from oam.models.choice import open_model
from oam.models.encoders.functions import embed, rerank
from oam.models.encoders.results import Ranked
from oam.models.model import Model
from oam.models.scripted import ScriptedModel
from oam.tools.definitions import load_tools
from oam.tools.function import function_tool
from oam.tools.mcp.toolset import McpTools
from oam.tools.tool import Tool

__all__ = [
    "Agent",
    "BatchResult",
    "Completed",
    "Event",
    "GuardIntervened",
    "Intervention",
    "McpTools",
    "Model",
    "ModelStep",
    "OamError",
    "Partial",
    "Paused",
    "Ranked",
    "ScriptedModel",
    "StepRecord",
    "Text",
    "Thought",
    "Tool",
    "ToolCall",
    "ToolCallCompleted",
    "ToolCallStarted",
    "ToolOutput",
    "ToolRecord",
    "Usage",
    "embed",
    "function_tool",
    "load_tools",
    "open_model",
    "rerank",
    "run_batch",
]
