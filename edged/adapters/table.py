"""Every adapter, in the order in which they hear of a verdict and take a new configuration."""

from edged.adapters.adapter import Adapter
from edged.adapters.evidence.adapter import EvidenceAdapter
from edged.adapters.metrics import MetricsAdapter
from edged.adapters.modbus.adapter import ModbusAdapter
from edged.adapters.mqtt.adapter import MqttAdapter
from edged.adapters.totals import TotalsAdapter
from edged.adapters.web.adapter import WebAdapter

# Counting comes first, so that whoever has heard a verdict finds it in the counters.
ADAPTERS: tuple[type[Adapter], ...] = (
    MetricsAdapter,
    WebAdapter,
    ModbusAdapter,
    MqttAdapter,
    EvidenceAdapter,
    TotalsAdapter,
)
