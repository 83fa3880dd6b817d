"""Kinds of cell: those of one kind take the same time and memory for a step."""

from repro.study.plan import Cell

# Cells that differ only in these take the same time for an image.
SAME_PACE = frozenset(
    {
        "seed",
        "fraction",
        "epochs",
        "lr",
        "temperature",
        "weight_decay",
        "schedule",
        "milestones",
        "transforms",
        "validation_fraction",
        "stop_at",
    }
    | {"label_fraction", "eval_every", "knn_bank", "embeddings", "checkpoint_seconds", "keep_weights"}
)


def kind_of(cell: Cell) -> str:
    return repr(sorted((key, value) for key, value in cell.settings.items() if key not in SAME_PACE))


def describe_kind(cell: Cell) -> str:
    settings = cell.settings
    route = f"{cell.route} on" if settings["epochs"] else cell.route
    return (
        f"{route} {settings['backbone']}, {settings['batch_size']} images of "
        f"{settings['image_size'] or 'its own number of'} pixels a step, {settings['pipeline']} pipeline"
    )
