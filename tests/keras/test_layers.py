import numpy as np


def test_layers_and_their_gradients_agree_with_the_torch_backend(results_of):
    ours, theirs = results_of("run_layers.py"), results_of("run_layers.py", KERAS_BACKEND="torch")
    assert ours.keys() == theirs.keys()
    wrong = [
        case
        for case in ours
        for a, b in zip(ours[case], theirs[case], strict=True)
        if np.shape(a) != np.shape(b) or not np.allclose(a, b, rtol=1e-3, atol=1e-4)
    ]
    assert wrong == []
