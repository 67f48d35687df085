"""MQTT: verdicts, state and conditions go out; triggers and commands come in. docs/mqtt.md has the topics."""
