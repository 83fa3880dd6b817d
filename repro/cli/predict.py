"""`repro predict`"""

import logging
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from repro.cli import options
from repro.cli.tables import Format, FormatOption
from repro.errors import Exit

if TYPE_CHECKING:
    from repro.deploy.predict import Cost, Prediction

log = logging.getLogger(__name__)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An .onnx file from `repro export`.")],
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGES...", help="Image files, or folders of them.")
    ],
    form: FormatOption = Format.text,
    as_json: options.Json = False,
    meter_seconds: Annotated[
        float,
        typer.Option(
            min=0, max=600, metavar="S", help="How long to meter the model. With 0, it is not metered."
        ),
    ] = 1.0,
) -> None:
    """Label images with an exported model, and give its joules an image and, on class folders, accuracy."""
    from repro.deploy.extras import require_onnx

    require_onnx("onnxruntime")
    import numpy as np

    from repro.deploy.predict import BATCH_IMAGES, Classifier, find_images
    from repro.render import formats

    warnings.filterwarnings("ignore", module="PIL")  # about metadata that is not used
    classifier = Classifier(model.expanduser())
    expected = find_images(images, classifier.classes)
    predictions = [replace(one, expected=expected[one.image]) for one in classifier.predict(list(expected))]
    labelled = [prediction for prediction in predictions if not prediction.problem]
    scores, cost = _scores(labelled, classifier.classes), None
    files = [one.image for one in labelled if Path(one.image).is_file()]  # a pipe cannot be read again
    if files and meter_seconds:
        cost = classifier.cost(np.stack(list(map(classifier.read, files[:BATCH_IMAGES]))), meter_seconds)

    if as_json or form == Format.json:
        answer = {"model": classifier.about, "predictions": list(map(asdict, predictions))}
        print(formats.as_json(answer | {"scores": scores, "cost": cost and _record(cost)}))
    else:
        _print(labelled, form)
    if scores:
        log.info(_accuracy_sentence(scores, len(labelled)))
    if cost:
        log.info(_sentence(cost))
    for prediction in predictions:
        if prediction.problem:
            log.error("Error: Cannot label %s: %s", prediction.image, prediction.problem)
    if len(labelled) < len(predictions):
        raise typer.Exit(Exit.BAD_INPUT)


def _scores(labelled: list["Prediction"], classes: list[str]) -> dict[str, float] | None:
    import numpy as np

    from repro.accuracy import accuracy_metrics

    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    pairs = np.array([(numbers[one.expected], numbers[one.label]) for one in labelled if one.expected])
    return accuracy_metrics(pairs[:, 0], pairs[:, 1], classes) if len(pairs) else None


def _print(labelled: list["Prediction"], form: Format) -> None:
    from repro.render import formats
    from repro.render.grid import Grid

    def grid(title: str, header: list[str], predictions: list["Prediction"]) -> Grid:
        fields = [asdict(one) | {"confidence": f"{one.confidence:.3f}"} for one in predictions]
        return Grid(title, header, [[own[name] for name in header] for own in fields], len(header) - 1)

    header = ["image", "label", "confidence"]
    if form == Format.csv:
        header += ["expected"] if any(one.expected for one in labelled) else []
        print(formats.as_csv(header, ([getattr(one, name) for name in header] for one in labelled)))
    elif mistakes := [one for one in labelled if one.expected not in (None, one.label)]:
        wrong = grid("Mistakes", ["image", "expected", "label", "confidence"], mistakes)
        formats.print_grids(form, grid("", header, labelled), wrong)
    elif labelled:
        formats.print_grids(form, grid("", header, labelled))


def _accuracy_sentence(scores: dict[str, float], labelled: int) -> str:
    from repro.accuracy import in_words
    from repro.english import count

    images = int(scores["images"])
    text = f"On the {count(images, 'image')} in class folders, the model has {in_words(scores)}."
    return text + (
        f" Its classes have no folder for {labelled - images:,} more." if images < labelled else ""
    )


def _record(cost: "Cost") -> dict[str, Any]:
    from repro.machine.host import cpu_name

    figures = {"latency_seconds": cost.latency_seconds, "joules_per_image": cost.joules_per_image}
    return figures | {"images": cost.images, "hardware": cpu_name(), "window": cost.window.as_dict()}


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
