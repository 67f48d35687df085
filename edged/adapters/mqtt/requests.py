"""How triggers and commands are read."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, StrictInt, StrictStr, ValidationError

from edged.errors import BadInput, first_problem

MAX_MESSAGE_BYTES = 4096

Text = Annotated[StrictStr, Field(min_length=1, max_length=256)]


class TriggerRequest(BaseModel):
    part_id: Annotated[Text | Annotated[StrictInt, Field(gt=-(10**30), lt=10**30)], AfterValidator(str)]


class Addressed(BaseModel):
    """As much of a command as a reply needs."""

    id: Text | StrictInt | None = None


class Command(Addressed):
    recipe: Text


def parse[Request: BaseModel](kind: type[Request], payload: bytes) -> Request:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise BadInput(f"the message has {len(payload):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
    try:
        # A PLC sends a fixed-length string, padded with zeros.
        return kind.model_validate_json(payload.rstrip(b"\0"))
    except ValidationError as error:
        raise BadInput(first_problem(error)) from None
