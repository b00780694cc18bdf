"""Folders, video and cameras, streamed through an upscaler."""
