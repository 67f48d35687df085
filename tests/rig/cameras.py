import base64
import contextlib
import itertools
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2

from edged.pictures.writing import encode
from tests.rig.parts import SIDE, cap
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


@contextlib.contextmanager
def mjpeg_camera(fps, jpegs=None, login=None):
    """Yields the address of a camera that serves JPEG after JPEG over HTTP. `jpegs` may be changed meanwhile."""
    jpegs = jpegs or [encode(cap(seed), ".jpg") for seed in range(4)]

    class Stream(BaseHTTPRequestHandler):
        def do_GET(self):
            if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
                self.wfile.write(b'HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="camera"\r\n\r\n')
                return
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
            with contextlib.suppress(OSError):
                for number in itertools.count():
                    jpeg = jpegs[number % len(jpegs)]
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                    self.wfile.write(head + jpeg + b"\r\n")
                    time.sleep(1 / fps)

    with ThreadingHTTPServer(("127.0.0.1", 0), Stream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{login + '@' if login else ''}127.0.0.1:{server.server_port}/"
        server.shutdown()


def write_video(path, frames, fps=30):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), fps, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame.copy())  # OpenCV reads past the end of a slice
    writer.release()
    return path


def capture_processes(daemon):
    return daemon.children("edged.sources.capture")
