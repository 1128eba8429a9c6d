"""What passes between surefit and a model, and what a call leaves behind."""

from surefit.exchange.messages import Form, Message, Mode, Reply, Request, Stop, Tool, ToolCall, Usage

__all__ = ["Form", "Message", "Mode", "Reply", "Request", "Stop", "Tool", "ToolCall", "Usage"]
