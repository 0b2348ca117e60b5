"""A second judge's grades on a random sample of a run's tasks."""

from harness.runs.folder import RunFolder, parse, write_atomically
from harness.runs.records import Record

_FILE = "sample.json"


class ArmSample(Record):
    agent: str
    arm: str
    basis: str  # a digest of the episodes and grades that the sample was drawn from
    labels: dict[str, dict[int, bool]]  # by task and repeat


class Sample(Record):
    judge: str
    judge_identity: dict[str, str] = {}
    drawn: list[str]  # tasks, in the order of the draw
    left_out: list[str] = []  # tasks that this judge cannot grade, which were not drawn from
    errors: list[str] = []  # a reason for each answer on which the judge failed
    arms: list[ArmSample]


def read_sample(folder: RunFolder) -> Sample | None:
    path = folder.path / _FILE
    return parse(Sample, path.read_bytes(), str(path)) if path.exists() else None


def save_sample(folder: RunFolder, sample: Sample) -> None:
    write_atomically(folder.path / _FILE, [sample.model_dump_json().encode(), b"\n"])
