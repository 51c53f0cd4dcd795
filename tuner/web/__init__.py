"""The browser app over sweep folders, and the routes behind it. It needs no Ray."""
