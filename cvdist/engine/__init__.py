"""Evaluating pairs: resume, plan, dispatch, record. Everything reaches workers through `Evaluator.evaluate`."""
