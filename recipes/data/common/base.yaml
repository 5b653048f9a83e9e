# The defaults for a user's own text: flags alone, or a recipe file that extends no shipped recipe.
# A dataset records them, so a change here leaves the datasets that exist as they are.
drop_overlap: true
