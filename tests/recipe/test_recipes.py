import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from clt.errors import UserError
from clt.method.building import check_architecture, count_parameters
from clt.method.method import Method
from clt.recipe.loading import dump_recipe, load_recipe
from clt.recipe.schema import Recipe
from clt.recipe.shipped import description, shipped_recipes
from clt.recipe.sweep import load_sweep
from clt.recipe.tree import merge


@pytest.fixture
def load(tmp_path):
    def read(text, *assignments, encoding="utf-8"):
        (tmp_path / "r.yaml").write_bytes(f"data.root: here\n{text}".encode(encoding))
        return load_recipe("r.yaml", assignments).recipe

    return read


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_shipped_recipe_is_valid(name):
    sweep = load_sweep(name)
    for loaded in sweep.variants if sweep else [load_recipe(name)]:
        method = Method(loaded.recipe, loaded.places)
        assert method.quota(100) >= 0 and method.plugins.provider("select_exemplars")
    assert description(shipped_recipes()[name])


def test_the_flagship_has_the_papers_settings():
    recipe = load_recipe("lst_vit_imagenet1k").recipe
    assert (recipe.scenario.first, recipe.scenario.increment, recipe.data.image_size) == (500, 50, 224)
    first, later = recipe.train.for_task(0), recipe.train.for_task(1)
    assert (first.epochs, later.epochs) == (800, 200)
    assert {(each.lr, each.batch_size) for each in (first, later)} == {(5e-4, 512)}


def test_the_small_vit_has_the_flagships_plugins_and_optimizer():
    small, flagship = (load_recipe(name).recipe for name in ("mini_vit_lst", "lst_vit_imagenet1k"))
    assert (small.plugins, small.train.optimizer) == (flagship.plugins, "adamw")


def test_the_mini_resnet18s_have_the_papers_sizes():
    methods = (Method(load_recipe(name).recipe, {}) for name in ("mini_resnet18", "mini_resnet18_bimeco"))
    sizes = [count_parameters(check_architecture(each, [range(100)])) for each in methods]
    assert [round(size / 1e6, 1) for size in sizes] == [11.2, 5.8]


@pytest.mark.parametrize(("name", "exemplars"), [("best_cifar100", 0), ("der_cifar100", 20)])
def test_our_own_recipes_keep_to_lucirs_protocol_and_budget(name, exemplars):
    own, lucir = (Method(load_recipe(each).recipe, {}) for each in (name, "lucir_cifar100_s10"))
    tasks = [range(50), *(range(start, start + 10) for start in range(50, 100, 10))]
    ours, resnet18 = (count_parameters(check_architecture(each, tasks)) for each in (own, lucir))
    assert ours <= resnet18 and own.quota(100) == exemplars
    assert own.recipe.scenario == lucir.recipe.scenario


def test_der_cifar100_has_lucirs_schedule_and_the_methods_of_mini_best():
    der, mini, lucir = (
        load_recipe(name).recipe for name in ("der_cifar100", "mini_best", "lucir_cifar100_s10")
    )
    assert der.train == lucir.train
    assert der.plugins == mini.plugins


def test_the_imagenet_100_lists_hold_the_same_classes_in_their_own_orders():
    cwd, lucir = (
        load_recipe(name).recipe.scenario.order for name in ("lucir_imagenet100_s10", "lst_vit_imagenet100")
    )
    assert (cwd[0], lucir[0], len(set(cwd))) == ("n01729322", "n03710193", 100)
    assert sorted(cwd) == sorted(lucir)


def test_scalars_mean_what_was_typed(load):
    names = ["no", "on", "07", "695e0514", "5", "1.50", "true", "null", "1e3"]
    recipe = load(
        f"train: {{lr: 5e-4, epochs: 010}}\nscenario.order: [{', '.join(names)}]\nmodel.pretrained: no"
    )
    assert (recipe.train.lr, recipe.train.epochs, recipe.model.pretrained) == (0.0005, 10, False)
    assert recipe.scenario.order == names


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(load, encoding):
    assert load("scenario:\r\n  order: [café]\r\n", encoding=encoding).scenario.order == ["café"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("seed: 1\nseed: 2", "line 3: 'seed' is given twice"),
        ("train: {lr: 1}\ntrain.lr: 2", "line 3: 'train.lr' is given twice"),
        ("train:\n\tlr: 1", "line 3: YAML allows no tab"),
        ("seed:\xa01\ntrain: {}", "no-break spaces"),
        ("train:\n  epoch: 3", "line 3: Unknown train key 'epoch'. Did you mean 'epochs'"),
        ("train:\n  first_task: {epoch: 3}", "Unknown train.first_task key 'epoch'"),
        ("train.milestones: [80, 120]", "fractions"),
        ("train.lr: .nan", "train.lr"),
        ("train.epochs: true", "train.epochs"),
        ("train.epochs:", "got nothing"),
        ("scenario.increment: [2, x]", "scenario.increment"),
        ("memory: {per_class: 5, total: 100}", "both given"),
        ("plugins: [lucir]", "keys and values"),
        ("plugins.lucir: true", "lucir: {}"),
        ("extends: ./r.yaml", "extends itself"),
        ("a: &a [*a]", "refers to itself"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "limit"),
    ],
)
def test_mistakes_are_located(load, text, expected):
    with pytest.raises(UserError) as caught:
        load(text)
    assert expected in str(caught.value)
    assert "\n" not in str(caught.value)


def test_children_and_overrides_merge_over_parents(load, tmp_path):
    text = "extends: mini_lst\ntrain: {first_task: {epochs: 7}}\nplugins:\n  herding:\n"
    recipe = load(text, "train.lr=0.3", "plugins.longshortterm.short.mda.margin=0.2", "plugins.vitil=null")
    assert (recipe.train.for_task(0).epochs, recipe.train.for_task(1).epochs) == (7, 30)
    assert recipe.train.for_task(0).lr == 0.3
    assert recipe.plugins["longshortterm"]["short"] == {"mda": {"margin": 0.2, "mix": True}}
    assert list(recipe.plugins) == ["herding", "mda", "longshortterm"]
    assert recipe.data.root == str(tmp_path / "here")


def test_a_total_budget_replaces_a_parents_budget_for_each_class(load):
    assert load("extends: mini", "memory.total=2000").memory.quota(50) == 40


def test_a_published_figure_stays_only_while_the_protocol_does(tmp_path):
    def published(*assignments):
        return load_recipe("bimeco_cifar100_s10", assignments, tmp_path).recipe.published

    assert published("seed=2", "train.epochs=160").average_incremental_accuracy == 69.87
    assert published("train.epochs=3") is None
    assert published("plugins.bimeco=null") is None


@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1), st.floats(1e-9, 10))
@example(["\x85", "a\x85b", "é"], 1.0)
@example(["\u2028", "a\u2029 b", " \ufeff", "a\r\nb"], 1.0)
def test_a_stored_recipe_reads_back_the_same(tmp_path_factory, names, lr):
    recipe = Recipe(data={"root": "/data"}, scenario={"order": names}, train={"lr": lr})
    path = tmp_path_factory.mktemp("stored") / "recipe.yaml"
    path.write_bytes(dump_recipe(recipe).encode())
    assert load_recipe(str(path)).recipe == recipe


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=4), st.integers())
def test_dotted_keys_are_nested_keys(keys, value):
    base, nested = {"a": {"b": 1, "c": {"a": 2}}, "b": 3}, value
    for key in reversed(keys):
        nested = {key: nested}
    assert merge(base, {".".join(keys): value}) == merge(base, nested)
