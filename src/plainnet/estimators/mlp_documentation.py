"""The part of the two MLPs' docstrings that they share."""

SHARED_DOCUMENTATION = """
    A parameter left at None is chosen by the recipe; `settings_` shows the choices after `fit`.

    Parameters
    ----------
    recipe : {"auto", "textbook"}
        "auto" is our best for the data at hand, and may improve between releases. "textbook" is one network
        on all rows, with z-scores, one-hot categories, a raw target, a constant rate and no early stop.
    hidden_layer_sizes : sequence of int
        Units in each hidden layer; empty for a linear model.
    activation : {"relu", "leaky_relu", "silu", "sigmoid", "tanh", "identity"}
    dropout : float or sequence of float
        One rate, or one for each hidden layer.
    optimizer : {"sgd", "adam", "adamw", "muon"}
        The first three are PyTorch's. "muon" is AdamW, with orthogonalised steps for the hidden layers.
    learning_rate : float
        The schedule's highest rate.
    momentum : float
        SGD's momentum, or Adam's β₁.
    weight_decay : float
    schedule : {"constant", "linear", "cosine"}
        The last two rise over the first tenth of the steps, then fall to zero.
    batch_size, epochs : int
    patience : int
        Stop after this many epochs without a lower validation loss (training loss, if nothing is held out).
    validation_fraction : float
        The share of the rows that each member holds out to find its best epoch; 0 for none.
    cv : int, scikit-learn splitter or iterable of splits
        The members' folds, in place of `validation_fraction`.
    effort : {"quick", "normal", "best"}
        Trades time for accuracy under recipe="auto".
    members : int
        Networks averaged. If it is set, one candidate gets all the weight.
    numeric_encoding : {"piecewise", "robust", "zscore"}
    categorical_encoding : {"embedding", "onehot"}
    text_encoding : {"subword", "tfidf", "counts"}
    column_types : dict
        Column name or position to "number", "category", "date", "text" or "ignored".
    class_weight : "balanced" or dict of class to weight
        Classifier only. Multiplies the sample weights.
    quantiles : sequence of float
        Regressor with one target only: those that `predict_quantiles` gives.
    engine : {"auto", "fused", "torch"}
    device : {"auto", "cpu", "cuda", "mps"}
    n_jobs : int
        Threads; None for every usable core. The fused engine's model does not depend on it.
    random_state : int, RandomState or None
    verbose : bool
        Show progress on standard error.
    time_by : str
        A column of X with each row's date or number in time. Members are then judged on the latest rows.
    checkpoint : str or path
        A folder in which `fit` saves its progress. The same call continues from it.
    time_limit : float
        Seconds by which `fit` returns, with the best model found. Without it, a seed fixes the result.

    Attributes
    ----------
    history_ : dict of str to list of float
        One value an epoch for the losses and metrics, and each layer's gradient norm and share of dead units.
    settings_ : dict
        What the model, or the candidate with the most weight, was trained with. `history_` is of the same.
    candidates_ : polars.DataFrame
        A row for each setting tried: its `name`, held-out `loss`, `weight` in the model and `seconds`.
    coefs_, intercepts_ : list of ndarray
        Each layer's weights and biases, when `members` is 1.
    """
