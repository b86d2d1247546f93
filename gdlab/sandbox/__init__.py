"""Runs students' code in confined processes.

The grader uses `client` and `supervisor`. The other modules run in the fork server and its
children, which never load a solution or an expected value. They use no `lazy import`, because a
confined child cannot read the `gdlab` package.
"""
