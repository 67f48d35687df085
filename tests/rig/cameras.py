from pathlib import Path

import psutil

from tests.rig.parts import SIDE
from tests.rig.processes import Program, free_port, is_listening, wait_for

SNOW = f"videotestsrc is-live=true pattern=snow ! video/x-raw,width={SIDE},height={SIDE}"


def replay_pipeline(folder, fps=30):
    """A live GStreamer pipeline that loops over 0.png, 1.png, … in a folder."""
    caps = f"image/png,framerate={fps}/1"
    return f"multifilesrc location={folder}/%d.png loop=true caps={caps} ! pngdec ! videorate ! identity sync=true"


class RtspCamera(Program):
    def __init__(self, folder, pipeline):
        self.folder, self.pipeline, self.port = folder, pipeline, free_port()
        self.url = f"rtsp://127.0.0.1:{self.port}/camera"

    def start(self):
        script = Path(__file__).with_name("rtsp_server.py")
        self.launch(["/usr/bin/python3", "-I", script, self.port, self.pipeline], self.folder / "rtsp.log")
        wait_for(lambda: is_listening(self.port))
        return self


def capture_processes(daemon):
    return psutil.Process(daemon.process.pid).children()
