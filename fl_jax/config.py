"""The settings of a federated run. Each is a flag of fl-sweep."""

from collections.abc import Callable, Hashable

from fl_jax.data.dataset import SAMPLE_KINDS
from fl_jax.data.sources import DataSettings
from fl_jax.downlink.settings import DownlinkSettings
from fl_jax.downlink.wireless import CHANNELS
from fl_jax.learning.aggregation import AGGREGATIONS
from fl_jax.learning.clients import CLIENTS
from fl_jax.learning.filling import FILLS, Fill
from fl_jax.learning.losses import LOSSES
from fl_jax.learning.metrics import METRICS
from fl_jax.learning.partitions import PARTITIONS
from fl_jax.learning.sending import SENDERS, Sender
from fl_jax.learning.server import SERVER_OPTIMIZERS
from fl_jax.learning.settings import LearningSettings
from fl_jax.models import MODELS, ModelSettings
from fl_jax.phy.fading import FADINGS
from fl_jax.phy.frame import MASKS
from fl_jax.phy.power import ALLOCATIONS, PILOT_GAINS
from fl_jax.phy.scheduling import SCHEDULERS
from fl_jax.phy.schemes import SCHEMES
from fl_jax.phy.settings import MAX_ANTENNAS, MAX_BLOCK_SLOTS
from sweep_jax import RunConfig, config, setting
from sweep_jax.layout import form_setting
from sweep_jax.precision import precision_setting
from sweep_jax.schedules import SCHEDULES

MAX_DEVICES = 100_000


def _on_air(run: "FLConfig") -> bool:
    return not getattr(SCHEMES.of(run), "noiseless", False)


def _equivalent(run: "FLConfig") -> bool:
    return _on_air(run) and run.channel != "symbol"


@config
class FLConfig(RunConfig, DataSettings, ModelSettings, LearningSettings, DownlinkSettings):
    """One run. The defaults are the paper's method; a setting left at None is chosen from the data."""

    dataset: str = setting("digits", "digits, mnist, fashion_mnist, cifar10, or an .npz file.", data=True)
    data_dir: str | None = setting(
        None, "The folder of the data set's files; without it they are downloaded.", data=True
    )
    data_note: str = setting(
        "", "A label for the data, such as synthetic, which every report shows.", data=True, free_text=True, added=True
    )
    sample_kind: str = setting(
        "auto",
        "What samples with two axes are: grey images, or series of (time, channel) with a scale for each channel.",
        data=True,
        choices=SAMPLE_KINDS,
        names_only=True,
        added=True,
    )
    test_fraction: float = setting(0.2, "The test share of data that has no test set.", data=True, above=0, below=1)
    validation_fraction: float = setting(
        0.0, "The share of the training set held out for validation_accuracy.", data=True, at_least=0, below=1
    )
    split_seed: int = setting(0, "Seed of the test and validation splits.", data=True, at_least=0)

    model: str | Hashable | None = setting(
        None, "By default cnn for images of at least 16 x 16, and mlp otherwise.", choices=MODELS
    )
    width: int = setting(
        64,
        "The MLP's hidden units, or the channels of ResNet-18's first stage.",
        static=True,
        at_least=1,
        at_most=65_536,
        used_when=MODELS.is_one_of(None, "mlp", "resnet18"),
    )
    loss: str | Callable = setting("cross_entropy", "The loss of one sample.", choices=LOSSES, added=True)
    precision: str = precision_setting()
    form: str = form_setting()

    clients: int | None = setting(
        None,
        "Devices in a round (K). By default 50, or as many as the data's array client names.",
        static=True,
        at_least=1,
        at_most=MAX_DEVICES,
    )
    partition: str | Callable | None = setting(
        None,
        "How samples are divided. By default given, if the data has an array client, else iid.",
        choices=PARTITIONS,
    )
    dirichlet_alpha: float = setting(
        0.5,
        "Concentration of each class's shares; lower is less iid.",
        at_least=1e-6,
        at_most=1e6,
        used_when=PARTITIONS.is_one_of("dirichlet"),
    )
    shards_per_client: int = setting(
        2,
        "Class-sorted shards for each device.",
        static=True,
        at_least=1,
        used_when=PARTITIONS.is_one_of("shards"),
    )

    local_steps: int | None = setting(
        None, "SGD steps in a round (tau); 5 unless --local_epochs is given.", at_least=1, at_most=1_000_000
    )
    local_epochs: int | None = setting(
        None, "Passes over a device's data in a round, in place of --local_steps.", at_least=1, at_most=1_000
    )
    batch_size: int = setting(16, "Samples in a minibatch.", static=True, at_least=1, at_most=1_000_000)
    learning_rate: float = setting(0.1, "The devices' step size (eta).", at_least=0)
    schedule: str | Callable = setting(
        "constant", "How that step size changes over the rounds.", choices=SCHEDULES, added=True
    )
    client: str | Callable = setting("sgd", "A device's local work; sgd is Eq 2.", choices=CLIENTS, added=True)
    aggregation: str | Callable = setting(
        "mean", "How the server joins the updates; mean is Eq 3.", choices=AGGREGATIONS, added=True
    )
    server_optimizer: str | Callable = setting(
        "sgd", "The server's step; sgd at rate 1 is Eq 3.", choices=SERVER_OPTIMIZERS
    )
    server_learning_rate: float | None = setting(None, "By default 1, and 0.01 for adam.", above=0)
    server_momentum: float = setting(
        0.9,
        "Momentum, or Adam's beta_1.",
        at_least=0,
        below=1,
        used_when=SERVER_OPTIMIZERS.is_one_of("momentum", "adam"),
    )

    dynamic_fraction: float = setting(
        0.5, "The share of a round's devices that are dynamic (|K_D| / K).", static=True, at_least=0, at_most=1
    )
    dynamic_pool: int | None = setting(
        None,
        "Dynamic devices that compete for those places. By default each has a place.",
        static=True,
        at_least=0,
        at_most=MAX_DEVICES,
    )
    scheduler: str | Callable = setting(
        "random",
        "Fill the places at random, or longest coherence time first.",
        choices=SCHEDULERS,
        used_when=lambda run: run.dynamic_pool is not None,
    )
    coherence_slots: tuple[int, ...] = setting(
        (),
        "The dynamic devices' coherence times (T_k), as 50:100:400 or 50..400, spread evenly over them. "
        "It takes the place of --pilot_overhead.",
        static=True,
        at_least=1,
        at_most=MAX_BLOCK_SLOTS,
    )
    coherence_offsets: tuple[int, ...] = setting(
        (),
        "Slots of each dynamic device's coherence block that have passed when a broadcast begins, written likewise.",
        static=True,
        at_least=0,
        used_when=_on_air,
    )

    scheme: str | Callable = setting("product", "How pilots and the model share the slots.", choices=SCHEMES)
    fill: str | Fill = setting("plmf", "How a device completes what it heard.", choices=FILLS, used_when=_on_air)
    send: str | Sender = setting(
        "model", "Broadcast the model, or its last change.", choices=SENDERS, used_when=_on_air
    )
    refresh_every: int = setting(
        10,
        "Rounds between whole models when differences are sent; 0 for never.",
        at_least=0,
        used_when=lambda run: _on_air(run) and run.send != "model",
    )
    mask: str | Callable = setting(
        "rotating", "Whether the pilot slots hold other symbols each round (A_k).", choices=MASKS, used_when=_on_air
    )
    channel: str | Callable = setting(
        "equivalent", "Equivalent noise, or the signal symbol by symbol.", choices=CHANNELS, used_when=_on_air
    )
    fading: str | Callable = setting(
        "rayleigh", "The law of a channel.", choices=FADINGS, used_when=_on_air, added=True
    )
    antennas: int = setting(
        20, "The server's antennas (M).", static=True, at_least=1, at_most=MAX_ANTENNAS, used_when=_on_air
    )
    pilot_overhead: float = setting(
        0.2,
        "The share of slots that hold pilots (lambda = M / T_K). At 0 every device is static.",
        at_least=0,
        below=1,
        used_when=lambda run: _on_air(run) and not run.coherence_slots,
    )
    snr_db: float = setting(
        20.0, "The downlink's SNR (rho / sigma_w^2), in dB.", at_least=-50, at_most=100, used_when=_on_air
    )
    allocation: str | Callable = setting(
        "paper", "The power split: Eq 14-15, or the one that maximises Eq 13.", choices=ALLOCATIONS, used_when=_on_air
    )
    pilot_gain: str | Callable = setting(
        "paper",
        "The pilots' SNR gain: M as in Eq 9-10, or 1 as Eq 5 allows. The symbol channel is always physical.",
        choices=PILOT_GAINS,
        used_when=_equivalent,
    )
    additive_pilot_share: float | None = setting(
        None,
        "The plain pilot's share of the pilot-phase power. By default static and dynamic devices get equal SNRs.",
        above=0,
        below=1,
        used_when=SCHEMES.is_one_of("additive"),
    )
    reuse_csi: bool = setting(
        False, "A dynamic device whose channel has not changed decodes as a static one does.", used_when=_equivalent
    )

    metrics: str | Callable = setting(
        "none", "Extra metrics; errors gives the noise, fill error and drift.", choices=METRICS, added=True
    )
