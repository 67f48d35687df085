"""`edged score`"""

import json
import os
import sys
from pathlib import Path

import click

from edged.errors import BadInput
from edged.files import require_writable
from edged.model.finding import Finding
from edged.model.heat import overlay
from edged.model.inspector import Inspector
from edged.parallel import ordered_map
from edged.pictures.finding import OVERLAY_SUFFIX, find_pictures
from edged.pictures.writing import write_picture


@click.command(epilog="Example: edged score cap.edged pictures/today --overlays heat/")
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@click.option(
    "--overlays",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Write each picture with its heat map.",
)
@click.option("--colour-only", is_flag=True, help="Judge a picture that lacks its geometry by colour alone.")
def score(model: Path, paths: tuple[Path, ...], as_json: bool, overlays: Path | None, colour_only: bool) -> None:
    """Give a verdict for each picture in these files and folders."""
    inspector = Inspector.load(model, colour_only=colour_only)
    pictures = [picture for path in paths for picture in (find_pictures(path) if path.is_dir() else [path])]
    if not any(picture.exists() for picture in pictures):
        raise BadInput(f"no pictures at {', '.join(map(str, paths[:5]))}")
    if overlays:
        require_writable(overlays / "overlay.png")
        root = os.path.commonpath([picture.parent.resolve() for picture in pictures])

    def judge(picture: Path) -> str:
        frame, finding = inspector.inspect_file(picture)
        if overlays and frame:
            target = overlays / picture.parent.resolve().relative_to(root) / (_shortened(picture.name) + OVERLAY_SUFFIX)
            write_picture(target, overlay(frame.pixels, finding.heat, finding.regions))
        return json.dumps({"path": str(picture), **finding.fields()}) if as_json else _row(picture, finding)

    if not as_json:
        print(f"{'verdict':13} {'score':>9} {'threshold':>9}  path")
    for row in ordered_map(judge, pictures):
        sys.stdout.write(row + "\n")
    sys.stdout.flush()


def _shortened(name: str) -> str:
    """A file's name has 255 bytes at most, and a long one differs from its neighbours at its end."""
    return os.fsdecode(os.fsencode(name)[len(OVERLAY_SUFFIX) - 255 :]).lstrip(".")


def _row(picture: Path, finding: Finding) -> str:
    value = "-" if finding.score is None else f"{finding.score:.4f}"
    remark = ", ".join(_remarks(finding))
    return f"{finding.verdict:13} {value:>9} {finding.threshold:9.4f}  {picture}" + (f"  ({remark})" if remark else "")


def _remarks(finding: Finding) -> list[str]:
    remarks = [text for text in (finding.reason, finding.kind) if text]
    if lengths := [region["length_mm"] for region in finding.regions if "length_mm" in region]:
        remarks.append(f"{max(lengths):.1f} mm")
    if pockets := [str(number) for number, part in enumerate(finding.parts or (), 1) if part["verdict"] == "fail"]:
        remarks.append(f"pocket {' '.join(pockets)}")
    if finding.colour_only:
        remarks.append("colour only")
    return remarks
