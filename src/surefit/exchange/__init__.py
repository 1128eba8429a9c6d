"""What passes between surefit and a model, and what a call leaves behind."""

from surefit.exchange.messages import (
    Controls,
    Form,
    Image,
    Message,
    Mode,
    Reply,
    Request,
    Stop,
    Thought,
    Token,
    Tool,
    ToolCall,
    Usage,
)

__all__ = [
    "Controls",
    "Form",
    "Image",
    "Message",
    "Mode",
    "Reply",
    "Request",
    "Stop",
    "Thought",
    "Token",
    "Tool",
    "ToolCall",
    "Usage",
]
