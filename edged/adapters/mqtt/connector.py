"""One connection to the broker: credentials, TLS, protocol and will."""

import select
import socket
import ssl
import time
from typing import Any, NamedTuple

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edged.config.loading import read_secret
from edged.config.schema import MqttConfig
from edged.errors import BadInput
from edged.tls import client_context

CONNECT_TIMEOUT_S = 3
# Under MQTT 5 the broker withholds anything larger.
MAX_PACKET_BYTES = 1 << 20
NO_LIMIT = 65_535


class Connected(NamedTuple):
    client: paho.Client
    receive_maximum: int
    """How many unacknowledged messages the broker takes. Some hang up at one more, and paho does not count."""


class Connector:
    """Reads the password and certificates once, so that a fault in them shows at start-up."""

    def __init__(self, config: MqttConfig) -> None:
        self.config = config
        self._password = read_secret(config.password_file) if config.password_file else None
        self._tls = _tls_context(config) if config.tls else None
        files = config.password_file, config.ca_file, config.cert_file, config.key_file
        self.settings = config, [file.read_bytes() for file in files if file]
        """Differs between two connectors if a reload has to reconnect."""

    def __str__(self) -> str:
        return f"{self.config.host}:{self.config.port}"

    def connect(self, client_id: str, will: tuple[str, str] | None = None) -> Connected:
        """The client's network loop is the caller's to run. Raises OSError.

        The session is always clean: a trigger kept by the broker would come when its part has gone.
        """
        modern = self.config.protocol == "5"
        protocol = MQTTProtocolVersion.MQTTv5 if modern else MQTTProtocolVersion.MQTTv311
        client = paho.Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False)
        client.connect_timeout = CONNECT_TIMEOUT_S
        client.max_inflight_messages = 0  # the publisher keeps its own window
        client.username_pw_set(self.config.username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        if will:
            client.will_set(*will, qos=1, retain=True)
        options: dict[str, Any] = {}
        if modern:
            options = {"clean_start": True, "properties": Properties(PacketTypes.CONNECT)}  # type: ignore[no-untyped-call]
            options["properties"].MaximumPacketSize = MAX_PACKET_BYTES
        answers: list[Any] = []
        client.on_connect = lambda _client, _data, _flags, reason, properties: answers.extend((reason, properties))
        try:
            client.connect(self.config.host, self.config.port, self.config.keepalive_s, **options)
        except ConnectionResetError, ssl.SSLEOFError:
            raise ConnectionError("it hangs up; check mqtt.tls and mqtt.port") from None
        connection: Any = client.socket()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        give_up = time.monotonic() + CONNECT_TIMEOUT_S
        # Not client.loop(), after which paho writes to a socket pair of its own with every publish.
        while not answers and time.monotonic() < give_up and not (client.loop_write() or client.loop_read()):
            select.select([connection], [], [], 0 if answers else 0.05)
        if answers and not answers[0].is_failure:
            return Connected(client, getattr(answers[1], "ReceiveMaximum", NO_LIMIT))
        connection.close()
        raise ConnectionError(
            f"it refuses: {answers[0]}" if answers else "it does not answer; check mqtt.tls and mqtt.protocol"
        )


def _tls_context(config: MqttConfig) -> ssl.SSLContext:
    try:
        context = client_context(config.ca_file)
        if config.cert_file:
            context.load_cert_chain(config.cert_file, config.key_file, password="")
    except OSError as error:
        raise BadInput(
            f"mqtt: ca_file, cert_file and key_file must be readable, unencrypted PEM files ({error})"
        ) from None
    return context
