"""An extension for mkdocstrings. In a docstring, a public name in single backticks is a link."""

import re

import griffe

NAME = re.compile(r"(?<!`)`(\w+)([.\w]*)`(?!`)")


class DocstringLinks(griffe.Extension):
    def on_package(self, *, pkg, **_):
        homes = {"Message": "meanfold.errors"}
        homes |= dict.fromkeys(pkg["extend"].exports, "meanfold.extend")
        homes |= dict.fromkeys(pkg["TargetEncoder"].all_members, "meanfold.TargetEncoder")
        homes |= dict.fromkeys(pkg.imports, "meanfold")

        def link(found):
            name, rest = found.groups()
            return f"[{found[0]}][{homes[name]}.{name}{rest}]" if name in homes else found[0]

        self.rewrite(pkg, link)

    def rewrite(self, obj, link):
        if obj.docstring:
            prose, heading, examples = obj.docstring.value.partition("Examples\n---")
            obj.docstring.value = NAME.sub(link, prose) + heading + examples
            for section in obj.docstring.parsed:
                for parameter in section.value if section.kind == "parameters" else ():
                    if isinstance(parameter.annotation, griffe.ExprTuple):
                        parameter.annotation.implicit = True  # choices get no second parentheses
        for member in obj.members.values():
            if not member.is_alias:
                self.rewrite(member, link)
