"""Attacks one bare classifier."""

from robustpath.pipeline.paths import ATTACKED, CLASSIFIERS, TILES
from robustpath.pipeline.running import Stage, leave_unused, run


def main(stage: Stage, classifier: str, attack: str) -> None:
    params, out = stage.params, ATTACKED / classifier / attack
    if attack not in params.attacks_on(classifier):
        return leave_unused(out)
    from robustpath.classifiers.storage import load_classifier
    from robustpath.data.store import TileStore
    from robustpath.evaluation.attacking import attack_classifier
    from robustpath.evaluation.results import Results
    from robustpath.evaluation.sample import Sample

    sample = Sample.of(stage.job, TileStore(TILES), params.evaluation)
    model = load_classifier(CLASSIFIERS / classifier, trust_code=True)
    attack_classifier(sample, classifier, model, attack, params.attacks[attack], Results(out))


if __name__ == "__main__":
    run(main)
