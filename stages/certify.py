"""Certifies one classifier, behind a denoiser or not, by randomised smoothing."""

from robustpath.evaluation.storage import save_certificates
from robustpath.pipeline.evaluating import Evaluator
from robustpath.pipeline.paths import CERTIFIED
from robustpath.pipeline.running import Stage, run


def main(stage: Stage, name: str) -> None:
    certificates = Evaluator(stage).certify(name)
    if stage.is_main:
        save_certificates(certificates, CERTIFIED / name)


if __name__ == "__main__":
    run(main)
