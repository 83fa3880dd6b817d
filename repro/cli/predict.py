"""`repro predict`"""

import logging
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from repro.cli.tables import Format, FormatOption
from repro.errors import Exit

if TYPE_CHECKING:
    from repro.deploy.predict import Cost

log = logging.getLogger(__name__)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An .onnx file from `repro export`.")],
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGES...", help="Image files, or folders of them.")
    ],
    form: FormatOption = Format.text,
    meter_seconds: Annotated[
        float, typer.Option(min=0, max=600, metavar="S", help="How long to meter the model; 0 not to.")
    ] = 1.0,
) -> None:
    """Label images with an exported model, and give its latency and joules an image."""
    from repro.deploy.extras import require_onnx

    require_onnx("onnxruntime")
    from repro.deploy.predict import Classifier, find_images
    from repro.render import formats
    from repro.render.grid import Grid

    warnings.filterwarnings("ignore", module="PIL")  # about metadata that is not used
    classifier = Classifier(model.expanduser())
    predictions = list(classifier.predict(find_images(images)))
    labelled = [prediction for prediction in predictions if not prediction.problem]
    cost = None
    files = [one.image for one in labelled if Path(one.image).is_file()]  # a pipe cannot be read again
    if files and meter_seconds:
        cost = classifier.cost(files, meter_seconds)

    header = ["image", "label", "confidence"]
    if form == Format.json:
        print(
            formats.as_json({"predictions": list(map(asdict, predictions)), "cost": cost and _record(cost)})
        )
    elif form == Format.csv:
        print(formats.as_csv(header, ([p.image, p.label, p.confidence] for p in labelled)))
    elif labelled:
        rows = [[p.image, str(p.label), f"{p.confidence:.3f}"] for p in labelled]
        formats.print_grids(form, Grid("", header, rows, key_columns=2))
    if cost:
        log.info(_sentence(cost))
    for prediction in predictions:
        if prediction.problem:
            log.error("Error: Cannot label %s: %s", prediction.image, prediction.problem)
    if len(labelled) < len(predictions):
        raise typer.Exit(Exit.BAD_INPUT)


def _record(cost: "Cost") -> dict[str, Any]:
    figures = {"latency_seconds": cost.latency_seconds, "joules_per_image": cost.joules_per_image}
    return figures | {"images": cost.images, "window": cost.window.as_dict()}


def _sentence(cost: "Cost") -> str:
    readings = cost.window.components.values()
    energy = "unknown energy" if cost.joules_per_image is None else f"{cost.joules_per_image:.3g} J"
    sources = [f"{r.component} {'measured' if r.measured else 'modelled'} by {r.source}" for r in readings]
    text = (
        f"One image at a time takes {1000 * cost.latency_seconds:.3g} ms and {energy} ({', '.join(sources)})."
    )
    if any(reading.short for reading in readings):
        text += " The window was short for a sensor: raise --meter-seconds."
    if any(reading.shared for reading in readings):
        text += " Other processes were using the machine."
    return text
