"""What passes between surefit and a model, and what a call leaves behind."""

from surefit.exchange.messages import Form, Image, Message, Mode, Reply, Request, Stop, Token, Tool, ToolCall, Usage

__all__ = ["Form", "Image", "Message", "Mode", "Reply", "Request", "Stop", "Token", "Tool", "ToolCall", "Usage"]
