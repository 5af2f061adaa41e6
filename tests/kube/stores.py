class DictStore:
    """The simplest Store: objects by name."""

    def __init__(self):
        self.objects = {}
        self.lists_begun = 0
        self._listed = set()

    def begin_list(self):
        self.lists_begun += 1
        self._listed = set()

    def put(self, obj):
        self.objects[obj["metadata"]["name"]] = obj
        self._listed.add(obj["metadata"]["name"])

    def remove(self, obj):
        del self.objects[obj["metadata"]["name"]]

    def end_list(self):
        self.objects = {name: self.objects[name] for name in self._listed}
