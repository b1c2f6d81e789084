"""The search: its space, which configuration to try next, and when to give up on one. Nothing here touches Ray."""
