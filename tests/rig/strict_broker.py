"""Just enough of an MQTT 5 broker to show two limits that Mosquitto does not enforce."""

import contextlib
import select
import socket
import threading

CONNECT, PUBLISH, SUBSCRIBE, UNSUBSCRIBE, PING = 1, 3, 8, 10, 12


def _packet(first, body):
    assert len(body) < 128
    return bytes([first, len(body)]) + body


def _text(body):
    end = 2 + int.from_bytes(body[:2])
    return body[2:end].decode(), body[end:]


def _topics(body, options):
    while body:
        topic, body = _text(body)
        body = body[options:]
        yield topic


class StrictBroker:
    """It acknowledges only when the client has fallen silent, and gives no retained message for a wildcard."""

    RECEIVE_MAXIMUM = 10

    def __init__(self, retained):
        self.published, self.connections, self.most_in_flight = [], 0, 0
        self._retained, self._listener = retained, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                with self._listener.accept()[0] as client, contextlib.suppress(IndexError, ConnectionError):
                    self.connections += 1
                    self._serve(client)

    def _serve(self, client):
        unanswered = []
        while len(unanswered) <= self.RECEIVE_MAXIMUM:
            if not select.select([client], [], [], 0.02)[0]:
                client.sendall(b"".join(_packet(0x40, packet_id) for packet_id in unanswered))
                unanswered.clear()
                continue
            kind, length, shift = client.recv(1)[0] >> 4, 0, 0
            while shift == 0 or length >> shift:
                length, shift = length & (1 << shift) - 1 | client.recv(1)[0] << shift, shift + 7
            body = client.recv(length, socket.MSG_WAITALL) if length else b""
            if kind == PUBLISH:
                topic, rest = _text(body)
                self.published.append(topic)
                unanswered.append(rest[:2])
                self.most_in_flight = max(self.most_in_flight, len(unanswered))
            else:
                client.sendall(self._answer(kind, body))

    def _answer(self, kind, body):
        if kind == CONNECT:
            return _packet(0x20, b"\0\0\3\x21" + self.RECEIVE_MAXIMUM.to_bytes(2))
        if kind == UNSUBSCRIBE:
            return _packet(0xB0, body[:3] + bytes(len(list(_topics(body[3:], 0)))))
        if kind == SUBSCRIBE:
            topics = list(_topics(body[3:], 1))
            held = [(topic.encode(), self._retained[topic]) for topic in topics if topic in self._retained]
            messages = (_packet(0x31, len(topic).to_bytes(2) + topic + b"\0" + payload) for topic, payload in held)
            return _packet(0x90, body[:3] + b"\1" * len(topics)) + b"".join(messages)
        return _packet(0xD0, b"") if kind == PING else b""
