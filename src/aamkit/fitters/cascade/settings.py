"""What tunes the cascade, and its presets. Steps and distances are shares of the object's size unless they say."""

from dataclasses import dataclass, replace

from aamkit.core.types import PathName
from aamkit.fitters.protocol import MANY_LANDMARKS, Preset


@dataclass(frozen=True, kw_only=True)
class CoarseSettings:
    """How the coarse regressions are trained.

    Attributes:
        steps: Between the descriptor's samples in each stage.
        starts: How many starts they learn from,
        starts_per_example: or so many for each example, if that is more.
        side: Of the descriptor's grid, in samples.
        cells: Along that side.
        slack: Starts are between these many times looser than a loose box, as boxes from other detectors are.
        stretch: Each start sees its image stretched by about this much, as if it were of another object.
        ridge: The penalty for each start is this over the number of examples,
        least_ridge: plus this.
        setback: A stage does better on its own examples than on new ones. So the next starts so many steps farther off.
    """

    steps: tuple[float, ...] = (1 / 20, 1 / 26, 1 / 34, 1 / 45)
    starts: int = 4000
    starts_per_example: int = 3
    side: int = 14
    cells: int = 3
    slack: tuple[float, float] = (0.5, 2.0)
    stretch: float = 0.06
    ridge: float = 30.0
    least_ridge: float = 0.3
    setback: float = 0.2


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """How the patches that experts learn from are displaced and disturbed.

    Attributes:
        offsets: The deviation of a patch's offset from its landmark, in steps. Each has its own, between these.
        turn: The deviation of its angle, in radians,
        scale: of the logarithm of its scale,
        shear: and of its shear.
        hidden: The share that are partly covered, which teaches an expert to doubt them.
        blurred: The share that show the object as if it were small, as in video or out of focus:
        blurred_sizes: between so many pixels across.
        noise: The most that is added, in grey levels.
        spliced: The largest share of a patch's cells that come from another example. An expert that sees few examples
            would otherwise learn each by heart, with the error of its label.
        spliced_examples: Sets up to this size are spliced, or larger ones where few experts share the patches.
        whole_stages: This share of the stages, the coarsest, need whole patches.
    """

    offsets: tuple[float, float] = (0.7, 3.7)
    turn: float = 0.09
    scale: float = 0.08
    shear: float = 0.05
    hidden: float = 0.1
    blurred: float = 0.25
    blurred_sizes: tuple[float, float] = (40.0, 140.0)
    noise: float = 2.0
    spliced: float = 0.5
    spliced_examples: int = 50
    whole_stages: float = 0.4


@dataclass(frozen=True, kw_only=True)
class ExpertSettings:
    """What the experts are, and how they are trained.

    Attributes:
        stages: How many.
        first_step: Between the samples of the first stage.
        last_step: The same for the last,
        least_pixels: unless that is under so many pixels of a typical example, and would see nothing new.
        extra_step: That of one more stage, for examples that have enough pixels for it.
        side: Of the descriptor's grid, in samples.
        cells: Along that side.
        zooms: The multiples of its step at which an expert looks.
        units: In its hidden layer.
        landmarks: The most that get experts. The rest follow them through the shape model.
        patches_per_example: What an expert learns from,
        least_patches: but at least so many,
        most_patches: and at most.
        few_landmarks: Fewer experts than this share the patches of this many.
        epochs: How often an expert sees each patch.
        rate: Adam's highest.
        decay: Of the weights.
        inherited: After the first stage, this share of an expert's first weights is the coarser expert's.
        growth: Coarse stages need few landmarks. A stage asks the share that it is of the way to the last stage but
            one, to this power. With 0, every stage asks all. Small sets, whose prior says less, have half the power.
        members: Each expert is the mean of so many networks, which learn apart.
    """

    stages: int = 7
    first_step: float = 1 / 42
    last_step: float = 1 / 290
    least_pixels: float = 0.45
    extra_step: float = 0.0
    side: int = 18
    cells: int = 4
    zooms: tuple[float, ...] = (1.0, 2.0)
    units: int = 32
    landmarks: int = MANY_LANDMARKS
    patches_per_example: int = 32
    least_patches: int = 4800
    most_patches: int = 24000
    few_landmarks: int = 14
    epochs: int = 4
    rate: float = 0.01
    decay: float = 0.15
    inherited: float = 0.7
    growth: float = 2.0
    members: int = 1
    augmentation: Augmentation = Augmentation()


@dataclass(frozen=True, kw_only=True)
class WideSettings:
    """What the wide search's network is, and how it is trained.

    Attributes:
        headroom: It is tried if held-out fits from loose boxes are this many times as far off as those from the truth.
        cells: In the region that it looks at.
        margin: How far that reaches beyond the labelled places.
        dilations: Of its layers.
        crops: How many it learns from,
        batch: so many at a time.
        rate: Adam's highest.
        decay: Of the weights.
        spread: The deviation of the Gaussian that it is taught, in cells.
        coupling: How much the other points have to say in the choice of a peak.
        shift: The deviation of a crop from the true pose, in place,
        scale: in the logarithm of its scale,
        turn: and in angle, in radians.
        stretch: The deviation of its stretch and its shear.
        bend: That of its smooth deformation,
        bend_length: which varies over this distance.
        light: That of the logarithm of its brightness.
        blurred: The share of crops that have half the resolution.
        covered: The share in which one part is pasted over another.
    """

    headroom: float = 1.2
    cells: int = 1600
    margin: float = 0.1
    dilations: tuple[int, ...] = (1, 2, 4, 8, 1)
    crops: int = 5000
    batch: int = 2
    rate: float = 0.006
    decay: float = 0.3
    spread: float = 0.7
    coupling: float = 0.5
    shift: float = 0.04
    scale: float = 0.1
    turn: float = 0.15
    stretch: float = 0.07
    bend: float = 0.05
    bend_length: float = 0.25
    light: float = 0.4
    blurred: float = 0.15
    covered: float = 0.3


@dataclass(frozen=True, kw_only=True)
class DeepSettings(WideSettings):
    """A wide search on a pretrained encoder. Every draft gets one, whatever the headroom, and it has no dilations.

    Attributes:
        weights: The encoder's: a name on the model hub, or a folder.
        crops_per_example: Small sets stop at so many.
        encoder_rate: AdamW's highest for the encoder, as `rate` is for the decoder.
        warming: Both rise over this share of the steps,
        cooling: and fall over this one.
        distance_weight: That of the distance of a heatmap's mean from its label, against the cross-entropy.
        exact: Below so many cells, that distance hardly counts.
        prior_deviation: Added to that of a landmark's labelled places, in the prior that heatmaps start from.
        prior_freedom: That Student-t's degrees of freedom.
        prior_odds: That a landmark is there at all.
    """

    weights: PathName = "timm/resnet18.a1_in1k"
    cells: int = 1024
    crops: int = 13000
    crops_per_example: int = 400
    batch: int = 8
    rate: float = 0.006
    encoder_rate: float = 0.007
    decay: float = 0.05
    warming: float = 0.05
    cooling: float = 0.7
    spread: float = 0.5
    coupling: float = 0.25
    distance_weight: float = 2.0
    exact: float = 0.1
    prior_deviation: float = 0.1
    prior_freedom: float = 6.0
    prior_odds: float = 20.0
    shift: float = 0.03
    scale: float = 0.08
    turn: float = 0.1
    stretch: float = 0.05
    bend: float = 0.03
    covered: float = 0.5


@dataclass(frozen=True, kw_only=True)
class CascadeSettings:
    """One preset. Without settings for it, there is no wide search."""

    coarse: CoarseSettings = CoarseSettings()
    wide: WideSettings | None = WideSettings()
    experts: ExpertSettings = ExpertSettings()


PRESETS: dict[Preset, CascadeSettings] = {
    "fast": CascadeSettings(
        coarse=CoarseSettings(steps=(1 / 20, 1 / 28, 1 / 40), starts=2000),
        wide=None,
        experts=ExpertSettings(
            stages=4,
            first_step=1 / 50,
            last_step=1 / 200,
            side=14,
            zooms=(1.0,),
            least_patches=3200,
            most_patches=14000,
        ),
    ),
    "default": CascadeSettings(experts=ExpertSettings(extra_step=1 / 400)),
    "deep": CascadeSettings(wide=DeepSettings(), experts=ExpertSettings(extra_step=1 / 400)),
    "accurate": CascadeSettings(
        coarse=CoarseSettings(steps=(1 / 18, 1 / 22, 1 / 27, 1 / 33, 1 / 40, 1 / 48), starts=12000),
        wide=WideSettings(headroom=1.05),
        experts=ExpertSettings(
            stages=9, extra_step=1 / 400, growth=1.0, members=2, patches_per_example=64, most_patches=48000
        ),
    ),
}


def settings_for(preset: Preset, landmarks: int) -> CascadeSettings:
    """A preset's settings. On dense outlines neighbours give each other context, so experts with one zoom do better."""
    settings = PRESETS[preset]
    if landmarks <= MANY_LANDMARKS:
        return settings
    experts = replace(settings.experts, landmarks=3 * settings.experts.units * min(settings.experts.members, 2))
    if preset != "fast":
        stages, patches = round(1.5 * experts.stages + 0.1), round(1.5 * experts.least_patches)
        experts = replace(experts, stages=stages, least_patches=patches, epochs=5, side=22, zooms=(1.0,))
        experts = replace(experts, first_step=experts.first_step / 1.2, last_step=1 / 380, extra_step=0.0)
    return replace(settings, experts=experts)
