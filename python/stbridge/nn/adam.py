"""Adam with less Python work in each step, which is noticeable with small batches."""

import torch


class DirectAdam(torch.optim.Adam):
    """Fused Adam, whose `update_weights` equals `step` but calls the CPU kernel directly."""

    @torch.no_grad()
    def update_weights(self) -> None:
        groups = [
            [weight for weight in group["params"] if weight.grad is not None]
            for group in self.param_groups
        ]
        states = [[self.state[weight] for weight in weights] for weights in groups]
        # `step` creates a weight's state, and handles GPUs.
        if not all(map(all, states)) or self.param_groups[0]["params"][0].is_cuda:
            self.step()
            return
        for options, weights, state in zip(self.param_groups, groups, states, strict=True):
            if not weights:
                continue
            step_counts = [entry["step"] for entry in state]
            torch._foreach_add_(step_counts, torch.ones(()), alpha=1)
            torch._fused_adam_(
                weights,
                [weight.grad for weight in weights],
                [entry["exp_avg"] for entry in state],
                [entry["exp_avg_sq"] for entry in state],
                [],
                step_counts,
                lr=options["lr"],
                beta1=options["betas"][0],
                beta2=options["betas"][1],
                weight_decay=options["weight_decay"],
                eps=options["eps"],
                amsgrad=False,
                maximize=False,
            )
