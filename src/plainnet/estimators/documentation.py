"""The estimators' parameters, documented once and in groups."""

REGRESSOR = """\
    loss : {"squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie"}
        The last three predict a mean on a log scale, so never below 0. Scores and intervals follow the loss.
    power : float
        Tweedie's, from 1 (Poisson) to 2 (gamma); 1.5 by default.
    exposure : str
        A column of X, such as years insured, that multiplies the prediction and is no feature.
"""
CLASSIFIER = """\
    threshold : float or str
        For two classes or several labels: the least probability at which `predict` says yes. A goal is met on
        held-out rows: "f1", "balanced_accuracy", "recall=0.8" or "precision=0.9". `threshold_` is the result.
    pos_label : one of two classes
        The one that thresholds, constraints, precision and recall are about; by default the second.
    class_weight : "balanced" or dict of class to weight
        Multiplies the sample weights.
"""
COLUMN_TYPES = """\
    column_types : dict
        Column name or position to "number", "category", "date", "text", "image" or "ignored".
"""
_QUANTILES = """\
    quantiles : sequence of float
        For one target: those that `predict_quantiles` gives.
"""
_MONOTONIC = """\
    monotonic_cst : dict of column to 1 or -1, or a sequence with one of 1, 0 and -1 for each column
        The prediction never falls (1), or never rises (-1), as that number alone grows, whatever the row.
"""
_SEARCH = """\
    pretrained : "auto", a name on the Hugging Face Hub, a folder, or a dict of those by column
        A frozen encoder for text and images, which is downloaded if need be. It needs the extra `pretrained`.
    effort : {"quick", "normal", "best"}
        Trades time for accuracy under recipe="auto".
    time_limit : float
        Seconds by which `fit` returns, with the best model found. Without it, a seed fixes the result.
    time_by : str
        A column of X with each row's date or number in time. Members are then judged on the latest rows.
    validation_fraction : float
        The share of the rows that each member holds out to find its best epoch; 0 for none.
    cv : int, scikit-learn splitter or iterable of splits
        The members' folds, in place of `validation_fraction`.
"""
_MACHINE = """\
    engine : {"auto", "fused", "torch"}
    device : {"auto", "cpu", "cuda", "mps"}
    n_jobs : int
        Threads; None for every usable core. The fused engine's model does not depend on it.
    random_state : int, RandomState or None
    verbose : bool
        Show progress on standard error.
"""
_NETWORK = """\
    recipe : {"auto", "textbook"}
        "auto" is our best for the data at hand, and may improve between releases. "textbook" is one network
        on all rows, with z-scores, one-hot categories, a raw target, a constant rate and no early stop.
    hidden_layer_sizes : sequence of int
        Units in each hidden layer; empty for a linear model.
    activation : {"relu", "leaky_relu", "silu", "sigmoid", "tanh", "identity"}
    members : int
        Networks averaged. If it is set, one candidate gets all the weight.
    numeric_encoding : {"piecewise", "robust", "zscore"}
    categorical_encoding : {"embedding", "onehot"}
    text_encoding : {"subword", "tfidf", "counts"}
"""
_TRAINING = """\
    optimizer : {"sgd", "adam", "adamw", "muon"}
        The first three are PyTorch's. "muon" is AdamW, with orthogonalised steps for the hidden layers.
    learning_rate : float
        The schedule's highest rate.
    schedule : {"constant", "linear", "cosine"}
        The last two rise over the first tenth of the steps, then fall to zero.
    momentum : float
        SGD's momentum, or Adam's β₁.
    weight_decay : float
    dropout : float or sequence of float
        One rate, or one for each hidden layer.
    batch_size, epochs : int
    patience : int
        Stop after this many epochs without a lower validation loss (training loss, if nothing is held out).
    checkpoint : str or path
        A folder in which `fit` saves its progress. The same call continues from it.
"""
_SKLEARN = """\
    max_iter : int
        The most epochs. The recipe may take fewer.
    solver, learning_rate_init, beta_1, beta_2, n_iter_no_change
        `optimizer`, `learning_rate`, `momentum`, Adam's β₂ and `patience`.
    alpha : float
        An L2 penalty, as `weight_decay=alpha / batch_size` with "adam" or "sgd".
    early_stopping : bool
        True stops on held-out rows, with a patience of 10. False holds no rows out.
    tol : float
        A smaller fall of the loss does not renew the patience.
    warm_start : bool
        A second `fit` trains the same networks on, at a constant rate, for `max_iter` epochs or else 10.
"""
_MLP_ATTRIBUTES = """\
    history_ : dict of str to list of float
        One value an epoch for the losses and metrics, and each layer's gradient norm and share of dead units.
    settings_ : dict
        What the model, or the candidate with the most weight, was trained with. `history_` is of the same.
    coefs_, intercepts_ : list of ndarray
        Each layer's weights and biases, when `members` is 1.
    loss_curve_, n_iter_
        `history_["train_loss"]`, and its length.
"""
_CANDIDATES = """\
    candidates_ : polars.DataFrame
        A row for each setting tried: its `name`, held-out `loss`, `weight` in the model and `seconds`.
"""


def documentation(summary: str, regressor: bool, mlp: bool) -> str:
    """The docstring of an MLP or a blend."""
    groups = {
        "What to predict": (REGRESSOR + _QUANTILES if regressor else CLASSIFIER) + _MONOTONIC + COLUMN_TYPES,
        "How hard to try, and on which rows to judge": _SEARCH,
        "Where to run": _MACHINE,
        "The network": _NETWORK * mlp,
        "Its training": _TRAINING * mlp,
        "scikit-learn's names": _SKLEARN * mlp,
    }
    recipe = (
        "    A parameter left at None is chosen by the recipe; `settings_` shows the choices after `fit`.\n\n"
    )
    parameters = "\n".join(f"    *{title}*\n\n{text}" for title, text in groups.items() if text)
    return (
        f"{summary}\n\n{recipe * mlp}    Parameters\n    ----------\n{parameters}\n"
        f"    Attributes\n    ----------\n{_CANDIDATES}{_MLP_ATTRIBUTES * mlp}"
    )
