"""The settings that choose the data."""

from fl_jax.data.dataset import SAMPLE_KINDS
from fl_jax.data.targets import TASKS
from sweep_jax import RunConfig, config, setting


@config
class DataSettings(RunConfig):
    dataset: str = setting(
        "digits", "digits, mnist, fashion_mnist, cifar10, an .npz, CSV or Parquet file, or LEAF's JSON.", data=True
    )
    data_dir: str | None = setting(
        None, "The folder of the data set's files; without it they are downloaded.", data=True
    )
    data_note: str = setting(
        "", "A label for the data, such as synthetic, which every report shows.", data=True, free_text=True
    )
    sample_kind: str = setting(
        "auto",
        "What samples are, where their shape leaves it open: grey images, series of (time, channel), or tokens.",
        data=True,
        choices=SAMPLE_KINDS,
        names_only=True,
    )
    task: str | None = setting(
        None,
        "Whether labels are classes or quantities. By default they are classes, unless they look like quantities.",
        data=True,
        choices=TASKS,
        names_only=True,
    )
    label_column: str = setting("label", "The column of a table that holds the labels.", data=True)
    client_column: str = setting("client", "The column of a table that names each row's device.", data=True)
    test_fraction: float = setting(0.2, "The test share of data that has no test set.", data=True, above=0, below=1)
    validation_fraction: float = setting(
        0.0, "The share of the training set held out for validation_accuracy.", data=True, at_least=0, below=1
    )
    standardise: bool = setting(
        True,
        "Give each feature or channel mean 0 and deviation 1. Without it, bytes go from 0 to 1 and other numbers stay.",
        data=True,
    )
    split_seed: int = setting(0, "Seed of the test and validation splits.", data=True, at_least=0)
