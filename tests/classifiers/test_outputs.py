"""Models that return something other than one logit a class."""

import copy
from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch
from torch import nn
from torch.nn import functional

from robustpath.classifiers import create
from robustpath.classifiers.imported.adopting import adopt, output_count
from robustpath.errors import UserError

TILES = torch.rand(12, 3, 6, 8, generator=torch.Generator().manual_seed(0))
Pair = namedtuple("Pair", "aux_logits logits")


@dataclass
class Prediction:
    embedding: torch.Tensor
    probs: torch.Tensor
    loss: None = None


class Net(nn.Module):
    """Logits of about `margin`, handed to `ending` with the features."""

    def __init__(self, width, ending, margin=3.0):
        super().__init__()
        torch.manual_seed(1)
        self.conv, self.head, self.ending = nn.Conv2d(3, 4, 3), nn.Linear(96, width), ending
        with torch.no_grad():
            features = self.features(TILES)
            self.head.weight *= margin / self.head(features).std(0)[:, None]
            self.head.bias.copy_(-self.head.weight @ features.mean(0))

    def features(self, x):
        x = self.conv(x)
        return (x * x.mean((2, 3), keepdim=True).sigmoid()).flatten(1)

    def forward(self, x):
        features = self.features(x)
        return self.ending(self.head(features), features)


def added_up(z, _):
    total = torch.zeros_like(z)
    for weight, member in ((0.7, z), (0.3, z / 2)):
        total += weight * functional.softmax(member, dim=-1)
    return total


def by_hand(z, _):
    powers = (z - z.amax(1, keepdim=True)).exp()
    return powers / powers.sum(1, keepdim=True)


ONE_OUTPUT = {
    "logit": lambda z, _: z,
    "squeezed": lambda z, _: z.squeeze(),
    "sigmoid": lambda z, _: nn.Sigmoid()(z),
    "in place": lambda z, _: z.sigmoid_()[:, 0],
    "by hand": lambda z, _: 1 / (1 + torch.exp(-z)),
    "tanh": lambda z, _: (1 + (z / 2).tanh()) / 2,
    "clamped": lambda z, _: z.sigmoid().clamp(1e-6, 1 - 1e-6).float(),
    "log": lambda z, _: functional.logsigmoid(z),
    "column": lambda z, _: torch.cat([0 * z, z], 1).softmax(1)[:, 1],
    "both sides": lambda z, _: torch.cat([1 - z.sigmoid(), z.sigmoid()], 1),
    "two sigmoids": lambda z, _: torch.cat([-z, z], 1).sigmoid(),
    "with features": lambda z, features: (features, z.sigmoid()),
}
THREE_OUTPUTS = {
    "softmax": lambda z, _: z.softmax(1),
    "log softmax": lambda z, _: z.log_softmax(1),
    "exp of it": lambda z, _: z.log_softmax(1).exp(),
    "log of softmax": lambda z, _: z.softmax(1).log(),
    "less its logsumexp": lambda z, _: (z - z.logsumexp(1, keepdim=True)).exp(),
    "percent": lambda z, _: 100 * z.softmax(1),
    "by hand": by_hand,
    "maps": lambda z, _: nn.Softmax2d()(z[..., None, None]),
    "tuple": lambda z, features: (features, z, z.argmax(1), z.softmax(1).amax(1)),
    "logits and probabilities": lambda z, _: [z, z.softmax(1), z.log_softmax(1)],
    "dict": lambda z, features: {"extra": features[:, :3], "out": {"logits": z}},
    "namedtuple": lambda z, features: Pair(features[:, :3], z),
    "dataclass": lambda z, features: Prediction(features[:, :3], z.softmax(1)),
}
ENSEMBLES = {
    "mean": (3, lambda z, _: torch.stack([z.softmax(1), (z / 2).softmax(1)]).mean(0)),
    "added up": (3, added_up),
    "matrix": (3, lambda z, _: torch.stack([z.softmax(1), (z / 2).softmax(1)], -1) @ torch.tensor([0.2, 0.8])),
    "sigmoids": (1, lambda z, _: sum((z * scale).sigmoid() for scale in (1, 2, 0.5)) / 3),
    "per class": (3, lambda z, _: z.sigmoid()),
}


def adopted(net, width):
    return adopt(net, list("abc"[: max(width, 2)]), TILES[:2])


def loss_gradient(model, labels):
    tiles = TILES.clone().requires_grad_()
    return torch.autograd.grad(functional.cross_entropy(model(tiles).float(), labels, reduction="sum"), tiles)[0]


@pytest.mark.parametrize("margin", [0.01, 3, 500])
@pytest.mark.parametrize(("width", "name"), [(1, name) for name in ONE_OUTPUT] + [(3, name) for name in THREE_OUTPUTS])
def test_the_logits_behind_any_ending_are_recovered_with_their_gradient(width, name, margin):
    model = copy.deepcopy(adopted(Net(width, (ONE_OUTPUT if width == 1 else THREE_OUTPUTS)[name], margin), width))
    oracle = Net(width, lambda z, _: torch.cat([-z / 2, z / 2], 1) if width == 1 else z, margin)
    expected = oracle(TILES)
    torch.testing.assert_close(model(TILES).log_softmax(1), expected.log_softmax(1), rtol=2e-3, atol=1e-4)
    torch.testing.assert_close(model(TILES[:1]), model(TILES)[:1], rtol=1e-3, atol=1e-3)
    wrong = expected.argmin(1)
    wanted = loss_gradient(oracle, wrong).flatten(1)
    assert functional.cosine_similarity(loss_gradient(model, wrong).flatten(1), wanted).min() > 0.999
    with torch.autocast("cpu", torch.bfloat16):
        assert functional.cosine_similarity(loss_gradient(model, wrong).flatten(1), wanted).median() > 0.95


def fooled_share(model, labels):
    tiles = TILES.clone()
    for _ in range(20):
        logits = model(tiles.requires_grad_())
        margins = logits.gather(1, labels[:, None])[:, 0] - logits.scatter(1, labels[:, None], -torch.inf).amax(1)
        tiles = (tiles - 0.02 * torch.autograd.grad(margins.sum(), tiles)[0].sign()).detach()
    return (model(tiles).argmax(1) != labels).float().mean()


@pytest.mark.parametrize("margin", [3, 50, 500])
@pytest.mark.parametrize("name", ENSEMBLES)
def test_an_ensemble_predicts_as_it_does_itself_and_falls_to_an_attack(name, margin):
    width, ending = ENSEMBLES[name]
    net = Net(width, ending, margin)
    model, own = adopted(net, width), net(TILES)
    own = torch.cat([1 - own, own], 1) if width == 1 else own
    assert torch.equal(model(TILES).argmax(1), own.argmax(1))
    if name != "per class":
        torch.testing.assert_close(model(TILES).softmax(1), own, atol=1e-4, rtol=0)
    assert fooled_share(model, own.argmax(1)) == 1


def test_confident_members_that_disagree_do_not_stall_an_attack():
    net = Net(1, lambda z, _: sum((z + shift).sigmoid() for shift in (-900, 900, 1500)) / 3, margin=300)
    assert (net(TILES) > 0.5).all()
    assert fooled_share(adopted(net, 1), torch.ones(12, dtype=torch.long)) == 1


@pytest.mark.parametrize(
    ("width", "ending"),
    [
        (1, lambda z, _: z + 0.5),
        (2, lambda z, _: torch.cat([0.5 - z[:, :1], 0.5 + z[:, :1]], 1)),
        (3, lambda z, features: (z + 0.3) * features[:, :1].sigmoid()),
    ],
)
def test_logits_that_look_like_probabilities_stay_logits(width, ending):
    net = Net(width, ending, margin=0.05)
    own = net(TILES)
    assert ((own > 0) & (own < 1)).all()
    torch.testing.assert_close(adopted(net, width)(TILES), torch.cat([-own / 2, own / 2], 1) if width == 1 else own)


@pytest.mark.parametrize(
    "ending",
    [lambda z, _: torch.cat([0 * z, z.sigmoid()], 1), lambda z, _: torch.tensor([0.0, 1.0]).expand(len(z), 2)],
)
def test_a_model_that_names_one_class_is_taken_as_it_is(ending):
    model = adopted(Net(1, ending), 1)
    assert model(TILES).argmax(1).tolist() == [1] * 12
    assert loss_gradient(model, torch.ones(12, dtype=torch.long)).isfinite().all()


def test_a_random_model_stays_random_and_the_random_state_is_kept():
    net = Net(3, lambda z, _: (z + torch.randn_like(z)).softmax(1))
    before = torch.get_rng_state()
    model = adopted(net, 3)
    assert torch.equal(torch.get_rng_state(), before)
    found = model(TILES).softmax(1)
    assert not torch.allclose(found, model(TILES).softmax(1))
    torch.set_rng_state(before)
    torch.testing.assert_close(found, net(TILES))


@pytest.mark.parametrize(
    ("width", "ending", "message"),
    [
        (3, lambda z, features: (z, features[:, :3]), r"several tensors.*output\[0\], output\[1\]"),
        (3, lambda z, _: z.detach().softmax(1), "no gradient"),
        (3, lambda z, _: functional.one_hot(z.argmax(1), 3).float(), "no gradient"),
        (3, lambda z, _: z[:, :2], r"there are 3.*\[N, 2\]"),
        (1, lambda z, _: 100 * z.sigmoid(), "threshold is unknown"),
    ],
)
def test_what_cannot_be_decided_or_attacked_is_refused(width, ending, message):
    with pytest.raises(UserError, match=message):
        adopted(Net(width, ending), width)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "wrap",
    [
        lambda net: net.double(),
        nn.DataParallel,
        torch.jit.script,
        lambda net: nn.Sequential(nn.utils.weight_norm(net[0]), *net[1:]),
        lambda net: torch.compile(net, backend="eager"),
    ],
)
def test_the_callers_model_is_left_as_it_was(wrap):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(96, 1), nn.Sigmoid())
    plain[3].weight.data *= 1000
    z = plain.eval()[:-1]((TILES - 0.5) / 0.25)
    net = wrap(plain).train()
    before = copy.deepcopy(net.state_dict())
    with torch.inference_mode():
        model = adopt(net, None, TILES, mean=[0.5] * 3, std=[0.25] * 3)
    torch.testing.assert_close(copy.deepcopy(model)(TILES), torch.cat([-z / 2, z / 2], 1), rtol=2e-3, atol=1e-2)
    assert loss_gradient(model, (z[:, 0] > 0).long())[z[:, 0].abs() < 80].flatten(1).any(1).all()
    assert loss_gradient(model, (z[:, 0] < 0).long()).flatten(1).any(1).all()
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)
    assert net.training and all(weight.requires_grad and weight.grad is None for weight in net.parameters())


def test_classes_are_counted_and_a_robustpath_classifier_is_reordered_by_name():
    assert output_count(Net(1, ONE_OUTPUT["with features"]), TILES) == 2
    assert output_count(Net(3, THREE_OUTPUTS["tuple"]), TILES, at_least=3) == 3
    assert output_count(Net(3, THREE_OUTPUTS["tuple"]), TILES) == 3
    own = create("dct_tiny", 3, 16, classes=["a", "b", "c"], widths=[8] * 4).eval()
    assert torch.equal(adopt(own, ["c", "a", "b"], TILES)(TILES), own(TILES)[:, [2, 0, 1]])
    with pytest.raises(UserError, match="use the model's names"):
        adopt(own, ["b", "a", "x"], TILES)
