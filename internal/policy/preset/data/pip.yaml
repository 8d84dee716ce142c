# Your Python package indexes
#
# Asks the pip of your python3 for index-url, extra-index-url and find-links,
# and for the default index's file host. Sets the PIP_ variables for them in
# the box.
