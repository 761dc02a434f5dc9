apiVersion: v1
kind: Secret
metadata:
    name: keys
stringData:
    test.asc: ENC[AES256_GCM,data:eYH7ZbW4fJIHCVFMYdWf5KcMTaqYSW1gTzFzhbuwSU56LBVVrz+1pBsczA7DujtIpkKPQCAxiysl9SrhlEGBNRjGMiC6FoyEWrMlErsagZ/PLDaW4ChjHlJMJoDux1tXKRQGg2bbB07+V5xspBVrBW1KyCf9LRXLk2CLoOHIYqU3JCg5Dk8/G11RSHiSapjEP8xaDNDlNJancAwqN/+LqjNduW1GpEGaryjxJ6eh+1eug0O9aB+Ja38sMJRSaZs2VT2LUXJF0DV4etXS3PRnDMR8M2BmjSL1bWMzp54qp9396wx8941M5w6wC9UXllZxon4nTP5YIHdW+ZFtTY+S90H66MByO1e28Rl789xQcWf4vdlJI4gKMbTzNHbqoPrWA52nzdkhjW4PlSLfSQoD/aIC0KjOhnRC0vG/AbrDicfDyrTz169fW+1s8azJTAsJt+QMQH9jB4scrk+cbzHJ3SbphWWm+ih4L5bgBWTz1mVYOA9Wg1LDODKkRJeIUfZASxMDisYH3uEnGteiI4o3dSp7VrT/sj5zYwLZxz9gZ+f339uypYc0eBijUAbaMhhPZC0v4Sge8j4Vh0OjNVvGW/l+ck0LXtvsQC5XJLSe6NCXu8PLLHEecEmQKuEfsvHjn71I5xyVXOMwGqeZeNABsOGKoJhPteFjEfxxT+jWVAQNCuT3Rf0HuWwtAtMug00GJRVyhb/bg/kXLGE1+osrfR2xpcp1/4XNTEgK6BEr2cP7pQZPa1AGUOQevFrwUW4DMDhUxtAfseY+NSsX0TTiTHiGqtA7+glWLgMyYn4E8EWrlaVXz/9hck5l1d3UG8lbaHRDypFRKhxDwllMAVw8FnVp90qSZUytm5IpS49emyIxHTnNjXdtkP4WbGHDIsQDd9dz4ELCDd/A9rWiP5ysFyKDPzBQ2JsSc4TnVPGHNYPWFkeFROBNWhKVR1vV6DETx8Htp3ZVnSl+N3I=,iv:gcNUt29E3ZfMoAb0v9IdIJ+a1OMxBEF+DPMmrohYXoo=,tag:pl6JcuodFD+vXXTHbZSvMw==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSB6ZWR2SG9UK2pRS0EraFlw
            bHpYblk4M0JnK0pXVWVIWVZjTHhMTDdTQjAwCmFheDlwTzcwU2pKeGtyUDFpdWZn
            ZFA3THpoZVBSbG9YaC93SithZ3E3RGsKLS0tIFNhMTU5M2xjUWhyUXRUZWk2RFdt
            K3FWd055bU9wUThYQWl4MkFGbnlWWFkKmfGmaXdz/qFUSyrKwxm9dktDLD/0oOgA
            RuKzU10PK1XaF1Ps4maoVcIfqhpgUp07cszLfi2lON87QGzK6zJsKw==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1n9n55dvn7vfkrfa8jsxjt5fc4gpj0t4ddqxwuc4vx6k8denqa3yq83dyk3
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-30T04:51:55Z"
    mac: ENC[AES256_GCM,data:OA3UKXoafR/2efC5q6LrTPcFl7oBoFps1SfiL00XHSVBBjs3rjuC5EC7NiImeE0IjW3pusOgzqfdgu907ZhgjVb6ff5yewOf/1C/Kcc6z5aUXf28o5bh0c9GuB4XJ/QuBSf5SVBs0EJVTMw7pvg4OQdtACbVfr/74dYLkhi1rfI=,iv:th+625AzErpWgp/dZPqqA5aKd5zmwtFtGe20DqoU32s=,tag:QjBi8Mj92iOOEp3eArBGEg==,type:str]
    version: 3.13.1
