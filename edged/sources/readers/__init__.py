"""One reader per kind of camera. They run in the capture process, where blocking does no harm.

A reader is a generator of `Shot`s. It yields None to say "open and well, but no frame", and text to
advise on the PC's setup. It raises `CameraError` when it can give no more.
"""
