"""The registry of networks and scorers, and the plain description under which one is stored."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import flax.linen as nn

from facejax.errors import FacejaxError
from facejax.models.compact import CompactNet
from facejax.models.deepid import DeepID
from facejax.models.dlib_resnet import DlibLayers, DlibResNet
from facejax.models.eigenfaces import Eigenfaces, Thumbnail
from facejax.models.graph.network import GraphNetwork
from facejax.models.iresnet import IResNet
from facejax.models.joint_bayesian import JointBayesian
from facejax.models.mobilefacenet import MobileFaceNet
from facejax.models.preference import DenseHead, KernelHead, LinearHead
from facejax.models.scorers import Cosine, Euclidean, PairHead, Verifier
from facejax.models.vgg import VGGFeatures
from facejax.registry import Registry

NETWORKS: Registry[type[nn.Module]] = Registry("network")


class _Registration(NamedTuple):
    name: str
    format_1_settings: tuple[str, ...] | None  # Those that its fingerprint has always covered.


_REGISTRATIONS: dict[type, _Registration] = {}


def register_network[ModuleClass: type[nn.Module]](name: str) -> Callable[[ModuleClass], ModuleClass]:
    """A class decorator that lets a Flax Linen module be saved, loaded and chosen by `name`.

    The module takes faces of batch × height × width × 3, as RGB floats from 0 to 255, and returns batch × features.
    If `__call__` has an argument called `train`, `training`, `is_training`, `deterministic` or `use_running_average`,
    that says whether it is training. Its settings are stored with the model: numbers, text, None and tuples of these.
    Any other, such as a function, must keep its default. A setting that you add later leaves the fingerprints of
    stored models as they are, if its default does what the network did before.
    """

    def register(network: ModuleClass) -> ModuleClass:
        if not (isinstance(network, type) and issubclass(network, nn.Module)):
            raise FacejaxError(f"{name}: a network is a subclass of flax.linen.Module")
        NETWORKS.add(name, network)
        _REGISTRATIONS[network] = _Registration(name, None)
        return network

    if not isinstance(name, str):
        NETWORKS.add(name, name)  # It was used without a name, which `add` explains.
    return register


def create_network(name: str, **settings: Any) -> nn.Module:
    """The registered network of this name, with these settings.

    >>> create_network("CompactNet", features=64).features
    64
    """
    try:
        return NETWORKS[name](**{key: _with_tuples(value) for key, value in settings.items()})
    except TypeError as error:
        raise FacejaxError(f"the network {name}: {error}") from None


def from_description(description: dict[str, Any]) -> Any:
    """The module that `stored_description` described."""
    settings = dict(description)
    return create_network(settings.pop("kind"), **settings)


def stored_description(module: nn.Module) -> dict[str, Any]:
    """The module's registered name and settings, as plain JSON values."""
    registration = _REGISTRATIONS.get(type(module))
    if registration is None:
        raise FacejaxError(
            f"{type(module).__name__} cannot be stored until it has a name: put "
            '@facejax.register_network("a_name") above its class'
        )
    settings = settings_of(module, registration.format_1_settings)
    if unstorable := [name for name, value in settings.items() if not _is_plain(value)]:
        defaults = {field.name: field.default for field in dataclasses.fields(module)}
        if changed := [name for name in unstorable if settings[name] != defaults[name]]:
            raise FacejaxError(
                f"{registration.name}: the setting {changed[0]} cannot be stored; make it a number, text or a tuple, "
                "or make its value the default"
            )
    return {"kind": registration.name, **{name: value for name, value in settings.items() if name not in unstorable}}


def identifying_description(module: nn.Module) -> dict[str, Any]:
    """What a fingerprint covers of a module. Renaming its class or adding a setting does not change it."""
    registration = _REGISTRATIONS.get(type(module), _Registration(type(module).__qualname__, None))
    settings = settings_of(module, registration.format_1_settings or ())
    return {"kind": registration.name, **{name: x if _is_plain(x) else repr(x) for name, x in settings.items()}}


def settings_of(instance: Any, always: Iterable[str] | None) -> dict[str, Any]:
    """A dataclass's settings: those named in `always`, and any other that is not at its default. For None, all."""
    fields = [field for field in dataclasses.fields(instance) if field.name not in ("parent", "name")]
    if always is not None:
        fields = [field for field in fields if field.name in always or getattr(instance, field.name) != field.default]
    return {field.name: getattr(instance, field.name) for field in fields}


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)


def _with_tuples(value: Any) -> Any:
    """JSON's lists as tuples, since a module must be hashable."""
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value


# The names and the settings are those of format 1, and so never change.
for _name, _module, _settings in [
    ("CompactNet", CompactNet, "size grey widths depths features"),
    ("DeepID", DeepID, "widths features skip batch_norm supervise deep boxes patch_size grey"),
    ("DlibResNet", DlibResNet, ""),
    ("DlibLayers", DlibLayers, ""),
    ("Eigenfaces", Eigenfaces, "pixels components equalised"),
    ("Thumbnail", Thumbnail, ""),
    ("VGGFeatures", VGGFeatures, "layer widths features mean deviation"),
    ("Cosine", Cosine, ""),
    ("Euclidean", Euclidean, ""),
    ("JointBayesian", JointBayesian, "components"),
    ("PairHead", PairHead, ""),
    ("Verifier", Verifier, "patches local hidden dropout"),
    ("LinearHead", LinearHead, ""),
    ("KernelHead", KernelHead, "supports gamma"),
    ("DenseHead", DenseHead, "hidden"),
]:
    _REGISTRATIONS[NETWORKS.add(_name, _module)] = _Registration(_name, tuple(_settings.split()))
register_network("Graph")(GraphNetwork)
register_network("MobileFaceNet")(MobileFaceNet)
register_network("IResNet")(IResNet)
