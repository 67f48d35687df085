"""The Modbus TCP handshake with a PLC. docs/plc.md has the register map."""
