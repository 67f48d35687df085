"""Where frames come from: a watched folder, or a camera in a process of its own."""
