"""Local models. This package needs only torch and transformers, and imports them when a model must run."""
