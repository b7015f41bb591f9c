"""Teaching material: the data of the `explain` page, dense HMMs and the notebooks."""
